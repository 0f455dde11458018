apiVersion: 1
providers:
  - name: stream-lp
    type: file
    options:
      path: /etc/grafana/dashboards
