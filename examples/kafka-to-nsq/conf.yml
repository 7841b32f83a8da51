timezone: UTC
schedulers:
  - name: orders
    config_file: orders.yml
