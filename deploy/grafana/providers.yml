apiVersion: 1
providers:
  - name: divrec
    type: file
    options:
      path: /etc/grafana/dashboards
