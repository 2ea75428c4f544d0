# docker compose up                  the service on :8000, Grafana on :3000, Prometheus on :9090
# docker compose run --rm trainer train --interactions orders.csv --items products.csv
# docker compose --profile retrain up      also trains on your data every six hours
# Settings go in .env; see .env.example.
name: divrec

x-storage: &storage
  DIVREC_DATABASE_URL: postgresql://divrec@postgres:5432/divrec
  PGPASSWORD: ${POSTGRES_PASSWORD:-divrec}

x-training: &training
  build: { context: ., target: training }
  environment: *storage
  depends_on:
    postgres: { condition: service_healthy }

services:
  # Trains on a synthetic shop, but only while there is no model at all.
  demo:
    <<: *training
    entrypoint: [python, /app/first_model.py]
    volumes:
      - models:/var/lib/divrec

  # Runs any divrec command, among the files of DATA_FOLDER. `up` does not start it.
  trainer: &trainer
    <<: *training
    profiles: [tools]
    working_dir: /data
    volumes:
      - models:/var/lib/divrec
      - { type: bind, source: "${DATA_FOLDER:-.}", target: /data }

  retrainer:
    <<: *trainer
    profiles: [retrain]
    volumes:
      - models:/var/lib/divrec
      - { type: bind, source: "${DATA_FOLDER:-.}", target: /data, read_only: true }
    command: train --every 6h ${TRAIN_OPTIONS:---interactions orders.csv --items products.csv}
    # So that the synthetic shop cannot finish later and become the active model.
    depends_on:
      demo: { condition: service_completed_successfully }
    restart: unless-stopped

  service:
    build: { context: ., target: serving }
    command: [serve, --host, 0.0.0.0, --port, "8000", --workers, "${WORKERS:-2}"]
    environment:
      <<: *storage
      DIVREC_CACHE: redis://redis:6379
      DIVREC_API_KEY: ${DIVREC_API_KEY:-}
      DIVREC_ADMIN_KEY: ${DIVREC_ADMIN_KEY:-}
      # Right only while the port below is published on 127.0.0.1.
      DIVREC_ALLOW_NO_KEYS: "1"
      # Without an API key, the one name that it answers at besides localhost. Prometheus uses it.
      DIVREC_ALLOWED_HOSTS: service
    ports: ["127.0.0.1:${SERVICE_PORT:-8000}:8000"]
    volumes:
      - models:/var/lib/divrec
    depends_on:
      demo: { condition: service_completed_successfully }
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
    # The image has the health check. Requests in flight get 25 seconds to finish.
    stop_grace_period: 30s
    restart: unless-stopped

  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: divrec
      POSTGRES_DB: divrec
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-divrec}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the image's first start briefly runs a server on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, divrec]
      interval: 3s
      start_period: 60s
    restart: unless-stopped

  redis:
    image: redis:7-alpine
    command: [redis-server, --port, "6379", --save, "", --maxmemory, 256mb, --maxmemory-policy, allkeys-lru]
    healthcheck:
      test: [CMD, redis-cli, -p, "6379", ping]
      interval: 3s
      start_period: 30s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  # Read-only and without accounts: everything that it shows is provisioned.
  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/divrec.json
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./deploy/grafana/datasources.yml:/etc/grafana/provisioning/datasources/divrec.yml:ro
      - ./deploy/grafana/providers.yml:/etc/grafana/provisioning/dashboards/divrec.yml:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on:
      prometheus: { condition: service_healthy }
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

volumes:
  models:
  postgres:
  prometheus:
