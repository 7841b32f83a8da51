# The ingress takes messages over HTTP. It follows the config files, and needs no Temporal.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bufferbridge-ingress
  labels:
    app.kubernetes.io/name: bufferbridge
    app.kubernetes.io/component: ingress
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: bufferbridge
      app.kubernetes.io/component: ingress
  template:
    metadata:
      labels:
        app.kubernetes.io/name: bufferbridge
        app.kubernetes.io/component: ingress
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
        - name: ingress
          image: bufferbridge
          args: [ingress, --ingress-address, ":8235", --config, /etc/bufferbridge/conf.yml]
          envFrom:
            - configMapRef: {name: bufferbridge-settings}
            - secretRef: {name: bufferbridge-secret-settings, optional: true}
          ports:
            - {name: http, containerPort: 8234}
            - {name: ingress, containerPort: 8235}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests: {cpu: 250m, memory: 64Mi}
            limits: {memory: 1Gi}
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
---
# To reach it from outside the cluster, put your gateway in front, with TLS.
apiVersion: v1
kind: Service
metadata:
  name: bufferbridge-ingress
spec:
  selector:
    app.kubernetes.io/name: bufferbridge
    app.kubernetes.io/component: ingress
  ports:
    - {name: ingress, port: 8235, targetPort: ingress}
