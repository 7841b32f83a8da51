# The schedulers. Every key is described in docs/reference/keys.md.

# The zone in which windows are read. Left out, it is that of the host that first applies the file.
# timezone: "Asia/Shanghai"

schedulers:
  - name: "high_priority_scheduler"
    config_file: "schedulers/high_priority_scheduler.yml"

  - name: "low_priority_scheduler"
    config_file: "schedulers/low_priority_scheduler.yml"
