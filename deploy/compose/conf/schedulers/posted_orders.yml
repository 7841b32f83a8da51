# No broker: messages are posted to the ingress, and wait in PostgreSQL.
source:
  type: store
  url_ref: env:BUFFERBRIDGE_PG

ingress:
  token_ref: env:BUFFERBRIDGE_INGRESS_TOKEN

target:
  type: store
  url_ref: env:BUFFERBRIDGE_PG
  topic: released_orders

time_windows:
  - {id: always, start: "00:00", end: "24:00", rate: 100, rate_limiter_type: redis}
