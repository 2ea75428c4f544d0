global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One target for each replica. Any of its workers answers for all of them.
  - job_name: divrec
    static_configs:
      - targets: ["service:8000"]
