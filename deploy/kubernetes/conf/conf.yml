# Set the time zone, because a pod's zone is UTC. A ConfigMap has no folders, so all the files are in one folder.
timezone: UTC

schedulers:
  - name: nightly
    config_file: nightly.yml
  - name: posted
    config_file: posted.yml
