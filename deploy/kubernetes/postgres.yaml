# One PostgreSQL for the store, with no replica. If you have your own, remove this file from kustomization.yaml, and put
# its URL there.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: bufferbridge-postgres
spec:
  serviceName: bufferbridge-postgres
  replicas: 1
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: bufferbridge
      app.kubernetes.io/component: postgres
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:16
          env:
            - {name: POSTGRES_USER, value: bufferbridge}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: bufferbridge-secret-settings, key: PGPASSWORD}
            # A new volume has lost+found, and the database's folder must be empty.
            - {name: PGDATA, value: /var/lib/postgresql/data/store}
          ports:
            - {name: postgres, containerPort: 5432}
          readinessProbe:
            exec: {command: [pg_isready, --host, 127.0.0.1, --username, bufferbridge]}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        # Twice the sum of the topics' max_bytes. PostgreSQL stops on a full disk.
        resources:
          requests: {storage: 40Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: bufferbridge-postgres
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: bufferbridge
    app.kubernetes.io/component: postgres
  ports:
    - {name: postgres, port: 5432}
