# The schedulers of docker-compose.yml. The first two are those of conf/, with the addresses that the servers
# have inside Compose's network. Every key is described in docs/reference/keys.md.

# The zone in which windows are read.
timezone: "UTC"

schedulers:
  - name: "high_priority_scheduler"
    config_file: "schedulers/high_priority_scheduler.yml"

  - name: "low_priority_scheduler"
    config_file: "schedulers/low_priority_scheduler.yml"

  - name: "posted_orders"
    config_file: "schedulers/posted_orders.yml"

  # It needs the profiles kafka and nsq, and its topics: see docs/deploying.md.
  - name: "kafka_to_nsq_scheduler"
    enabled: false
    config_file: "schedulers/kafka_to_nsq_scheduler.yml"
