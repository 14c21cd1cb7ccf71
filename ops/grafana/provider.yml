# Goes in Grafana's provisioning/dashboards folder. The path is where the .deb puts the dashboard.
apiVersion: 1
providers:
  - name: isocache
    type: file
    options:
      path: /usr/share/isocache/grafana/dashboards
