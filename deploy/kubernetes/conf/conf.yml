# Name the zone: a pod's own is UTC. A ConfigMap has no folders, so the files lie side by side.
timezone: UTC

schedulers:
  - name: nightly
    config_file: nightly.yml
