# The starter applies the config files, and serves the schedulers' metrics and the status page. Forwarding
# goes on without it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bufferbridge-starter
  labels:
    app.kubernetes.io/name: bufferbridge
    app.kubernetes.io/component: starter
spec:
  replicas: 1
  # Two starters running at once could each apply their own copy of the files.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: bufferbridge
      app.kubernetes.io/component: starter
  template:
    metadata:
      labels:
        app.kubernetes.io/name: bufferbridge
        app.kubernetes.io/component: starter
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8234"
    spec:
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      # A Service named bufferbridge or temporal would add variables that look like settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: starter
          image: bufferbridge
          args: [apply, --watch, --prune, --status-page, --config, /etc/bufferbridge/conf.yml]
          env:
            - {name: BUFFERBRIDGE_PAGE_TOKEN_REF, value: "env:BUFFERBRIDGE_PAGE_TOKEN"}
            - name: BUFFERBRIDGE_PAGE_TOKEN
              valueFrom:
                secretKeyRef: {name: bufferbridge-page, key: token}
          envFrom:
            - configMapRef: {name: bufferbridge-settings}
            - secretRef: {name: bufferbridge-secret-settings, optional: true}
          ports:
            - {name: http, containerPort: 8234}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Mount the whole folder, since a subPath is never updated.
            - {name: config, mountPath: /etc/bufferbridge, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/bufferbridge, readOnly: true}
      volumes:
        - name: config
          configMap: {name: bufferbridge-config}
        - name: secrets
          secret: {secretName: bufferbridge-secret-files, optional: true, defaultMode: 0440}
