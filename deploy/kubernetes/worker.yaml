# The workers. They need no config files.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bufferbridge-worker
  labels:
    app.kubernetes.io/name: bufferbridge
    app.kubernetes.io/component: worker
spec:
  replicas: 2
  # A new worker must be ready to take over the lanes before an old worker drains.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: bufferbridge
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: bufferbridge
        app.kubernetes.io/component: worker
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8234"
    spec:
      # Time for the last sends and acks under the longest timeout. A worker ends as soon as those are done.
      terminationGracePeriodSeconds: 960
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: bufferbridge
              app.kubernetes.io/component: worker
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
        - name: worker
          image: bufferbridge
          args: [worker]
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
            requests: {cpu: 250m, memory: 256Mi}
            # The worst case is a lane at full speed whose bodies turn from 1 KiB to 4 MiB.
            limits: {memory: 2Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /run/secrets/bufferbridge, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: bufferbridge-secret-files, optional: true, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: bufferbridge-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: bufferbridge
      app.kubernetes.io/component: worker
