# PostgreSQL, Temporal and its UI, an API and workers. Run `docker/make-secrets` once before the first start.
name: sealflow-cluster

x-sealflow: &sealflow
  image: sealflow:local
  build:
    context: ..
    dockerfile: docker/Dockerfile
  env_file: [{ path: sealflow.env, required: false }]
  environment:
    SEALFLOW_DATABASE_URL: postgresql://sealflow:${SEALFLOW_DATABASE_PASSWORD:?run docker/make-secrets}@postgres/sealflow
    SEALFLOW_TEMPORAL_ADDRESS: temporal:7233
    SEALFLOW_LOG_FORMAT: json
    SIGNING_SECRET: ${SIGNING_SECRET:?run docker/make-secrets}
    SEALFLOW_ENCRYPTION_KEY: ${SEALFLOW_ENCRYPTION_KEY:?run docker/make-secrets}
  depends_on:
    postgres: { condition: service_healthy }
    temporal-namespace: { condition: service_completed_successfully }
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 35s

services:
  api:
    <<: *sealflow
    command: [serve, --no-worker, --workers, auto, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:8000:8000"]

  worker:
    <<: *sealflow
    command: [worker, --host, 0.0.0.0, --port, "8000"]
    deploy: { replicas: 3 }

  postgres:
    image: pgvector/pgvector:pg17
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run docker/make-secrets}
      SEALFLOW_DATABASE_PASSWORD: ${SEALFLOW_DATABASE_PASSWORD:?run docker/make-secrets}
      TEMPORAL_DATABASE_PASSWORD: ${TEMPORAL_DATABASE_PASSWORD:?run docker/make-secrets}
    command: [postgres, -c, max_connections=300]
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      # Over TCP, on which it does not listen until its databases are made.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 3s
      retries: 30
    restart: unless-stopped

  temporal-schema:
    image: temporalio/admin-tools:1.31.2
    environment:
      SQL_PASSWORD: ${TEMPORAL_DATABASE_PASSWORD:?run docker/make-secrets}
    entrypoint: [sh, -euc]
    command:
      - |
        for pair in temporal:temporal temporal_visibility:visibility; do
          tool="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db $${pair%:*}"
          $$tool setup-schema -v 0.0
          $$tool update-schema -d "/etc/temporal/schema/postgresql/v12/$${pair#*:}/versioned"
        done
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    image: temporalio/server:1.31.2
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DATABASE_PASSWORD:?run docker/make-secrets}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/config/dynamicconfig/sealflow.yaml
    volumes:
      - ./temporal.yaml:/etc/temporal/config/dynamicconfig/sealflow.yaml:ro
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 3s
      retries: 60
    depends_on:
      temporal-schema: { condition: service_completed_successfully }
    restart: unless-stopped

  temporal-namespace:
    image: temporalio/admin-tools:1.31.2
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    entrypoint: [sh, -euc]
    command:
      - |
        until temporal operator namespace describe --namespace default; do
          temporal operator namespace create --namespace default --retention 24h || sleep 1
        done
    depends_on:
      temporal: { condition: service_healthy }

  # It has no sign-in, so it only shows, and only to this machine.
  temporal-ui:
    image: temporalio/ui:2.53.0
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_DISABLE_WRITE_ACTIONS: "true"
    ports: ["127.0.0.1:8233:8080"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "8080"]
      interval: 10s
    depends_on:
      temporal: { condition: service_healthy }
    restart: unless-stopped

volumes:
  postgres:
