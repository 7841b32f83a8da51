# Workers, the starter, the ingress and a PostgreSQL, for a Temporal, a RocketMQ and a Redis that you already run.
# Set the image, the addresses and the files in conf/, create the Secret, then:
#
#   kubectl apply --kustomize deploy/kubernetes
#
# docs/deploying.md has the rest.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - worker.yaml
  - starter.yaml
  - ingress.yaml
  - postgres.yaml

images:
  - name: bufferbridge
    newName: registry.example.com/bufferbridge
    newTag: "1"

configMapGenerator:
  # This ConfigMap's name has a hash of its content, so a change replaces the pods.
  - name: bufferbridge-settings
    literals:
      - TEMPORAL_ADDRESS=temporal-frontend.temporal:7233
      - TEMPORAL_NAMESPACE=default
      - BUFFERBRIDGE_LIMITER_REDIS_ADDRESS=redis:6379
      # The password is PGPASSWORD, in the Secret bufferbridge-secret-settings.
      - BUFFERBRIDGE_PG=postgres://bufferbridge@bufferbridge-postgres:5432/bufferbridge
      - BUFFERBRIDGE_HTTP_ADDRESS=:8234
      - BUFFERBRIDGE_SECRETS_DIR=/run/secrets/bufferbridge
      - BUFFERBRIDGE_LOG_FORMAT=json

  # This ConfigMap's name has no hash, so a change reaches the running starter.
  - name: bufferbridge-config
    options:
      disableNameSuffixHash: true
    files:
      - conf/conf.yml
      - conf/nightly.yml
      - conf/posted.yml
