# timerd, Prometheus and Grafana on one machine: see docs/deploying.md.
#
#   docker compose up --detach --build --wait
#   export TIMERD_TOKEN=$(docker compose exec timerd cat /run/secrets/admin-token)
name: timerd

x-locked-down: &locked-down
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging:
    driver: local # rotates, unlike the default

x-node: &node
  <<: *locked-down
  profiles: [cluster]
  build: .
  depends_on:
    postgres:
      condition: service_healthy
  entrypoint:
    - sh
    - -c
    - PGPASSWORD=$$(cat /run/secrets/database-password) exec timerd serve --advertise $$(uname -n):50051
  environment:
    TIMERD_STORE: postgresql://timerd@postgres/timerd
    TIMERD_TOKENS_FILE: /run/secrets/tokens
    TIMERD_GRACE: 25s
  stop_grace_period: 35s
  mem_limit: 2g
  read_only: true
  tmpfs: [/tmp]
  networks:
    default:
      aliases: [timerd-nodes] # for Prometheus
  volumes:
    - timerd-secrets:/run/secrets:ro

services:
  # Makes random secrets on the first start. Each service has a volume with only its own.
  secrets:
    <<: *locked-down
    build: .
    entrypoint: [python, /make_secrets.py, /secrets]
    user: "0:0" # new volumes belong to root
    restart: "no"
    read_only: true
    network_mode: none
    healthcheck:
      disable: true
    volumes:
      - ./deploy/make_secrets.py:/make_secrets.py:ro
      - timerd-secrets:/secrets/timerd
      - prometheus-secrets:/secrets/prometheus
      - grafana-secrets:/secrets/grafana
      - postgres-secrets:/secrets/postgres

  timerd:
    <<: *locked-down
    build: .
    depends_on: &after-secrets
      secrets:
        condition: service_completed_successfully
    environment:
      TIMERD_TOKENS_FILE: /run/secrets/tokens
      TIMERD_GRACE: 25s
    stop_grace_period: 35s # TIMERD_GRACE, and time for the last commit
    mem_limit: 2g # timerd keeps within 70% of it, however many timers there are
    read_only: true
    tmpfs: [/tmp]
    ports:
      - 127.0.0.1:50051:50051
      - 127.0.0.1:8051:8051
    volumes:
      - timerd-data:/data
      - timerd-secrets:/run/secrets:ro

  prometheus:
    <<: *locked-down
    image: prom/prometheus:v3.5.0
    depends_on: *after-secrets
    read_only: true
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus-data:/prometheus
      - prometheus-secrets:/run/secrets:ro

  grafana:
    <<: *locked-down
    image: grafana/grafana:12.3.1
    depends_on: *after-secrets
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/admin-password
      # Looking needs no login, as with Prometheus beside it.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/timerd.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana-data:/var/lib/grafana
      - grafana-secrets:/run/secrets:ro

  # docker compose --profile cluster up: see docs/cluster.md.
  postgres:
    <<: *locked-down
    profiles: [cluster]
    image: postgres:15-bookworm
    depends_on: *after-secrets
    user: postgres
    # Each of its own checkpoints has whole pages logged again, so let them come less often.
    command: [postgres, -c, max_wal_size=4GB, -c, shared_buffers=512MB]
    stop_grace_period: 1m # to write those buffers out
    environment:
      POSTGRES_USER: timerd
      POSTGRES_PASSWORD_FILE: /run/secrets/database-password
    healthcheck:
      # Over TCP, which the server that only sets the database up does not listen on.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, timerd]
      interval: 2s
      start_period: 1m
    volumes:
      - postgres-data:/var/lib/postgresql/data
      - postgres-secrets:/run/secrets:ro

  node-1:
    <<: *node
    hostname: node-1
    ports:
      - 127.0.0.1:50061:50051
      - 127.0.0.1:8061:8051

  node-2:
    <<: *node
    hostname: node-2
    ports:
      - 127.0.0.1:50062:50051
      - 127.0.0.1:8062:8051

  node-3:
    <<: *node
    hostname: node-3
    ports:
      - 127.0.0.1:50063:50051
      - 127.0.0.1:8063:8051

volumes:
  timerd-data:
  timerd-secrets:
  prometheus-data:
  prometheus-secrets:
  grafana-data:
  grafana-secrets:
  postgres-data:
  postgres-secrets:
