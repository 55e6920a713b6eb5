global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The alerts and the dashboard expect this job name.
  - job_name: timerd
    authorization:
      credentials_file: /run/secrets/metrics-token
    static_configs:
      - targets: ["timerd:8051"]
    # The nodes of Compose's cluster profile, if that runs.
    dns_sd_configs:
      - names: [timerd-nodes]
        type: A
        port: 8051
