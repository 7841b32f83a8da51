# No broker: messages are posted to the ingress, and wait in PostgreSQL.
lanes: 2

source: {type: store, url_ref: "env:BUFFERBRIDGE_PG"}
ingress: {token_ref: "env:BUFFERBRIDGE_INGRESS_TOKEN"}
# For an HTTP target, add its host to BUFFERBRIDGE_ALLOW_HTTP in kustomization.yaml.
target: {type: store, url_ref: "env:BUFFERBRIDGE_PG", topic: released}

time_windows:
  - {id: always, start: "00:00", end: "24:00", rate: 100, rate_limiter_type: redis}
