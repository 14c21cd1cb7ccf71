# A whole Prometheus configuration. To extend your own, copy rule_files and scrape_configs.
# Paths are relative to this file.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - isocache.rules.yml
  - isocache.alerts.yml

scrape_configs:
  # The alert IsocacheDown selects on this name.
  - job_name: isocache
    # Otherwise a target label `namespace`, which is usual on Kubernetes, displaces the daemon's.
    honor_labels: true
    # A token sees the namespaces that it may read:
    #   isocached token --tokens FILE --name prometheus --grant '*=read' > isocache.token
    authorization:
      credentials_file: isocache.token
    # For a daemon that listens on https://:
    # scheme: https
    # tls_config:
    #   ca_file: isocache-ca.pem
    static_configs:
      - targets: ["127.0.0.1:7433"]
