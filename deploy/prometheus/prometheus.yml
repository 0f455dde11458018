global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: stream-lp
    static_configs:
      - targets: ["stream-lp:8750"]
