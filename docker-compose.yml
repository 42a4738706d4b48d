# The production shape. docs/install.md says how to use it, and what has been checked.
# web, worker, beat and diagnoser keep no state, and each takes `--scale`.
x-centre: &centre
  build: .
  restart: unless-stopped
  environment: &settings
    MESHGLASS_DATABASE_URL: "postgresql://meshglass:${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}@timescaledb/meshglass"
    MESHGLASS_REDIS_URL: "redis://:${REDIS_PASSWORD:?set REDIS_PASSWORD in .env}@redis:6379/0"
    MESHGLASS_SECRET_KEY: "${MESHGLASS_SECRET_KEY:?set MESHGLASS_SECRET_KEY in .env}"
    # 0.0.0.0 tells each agent to use the name by which it reached the web server.
    MESHGLASS_AGENT_REDIS_URL: "${MESHGLASS_AGENT_REDIS_URL:-redis://0.0.0.0:6379/0}"
    MESHGLASS_ALLOWED_HOSTS: "${MESHGLASS_ALLOWED_HOSTS:-localhost}"
    MESHGLASS_BEHIND_PROXY: "${MESHGLASS_BEHIND_PROXY:-false}"
    MESHGLASS_HTTPS_ONLY: "${MESHGLASS_HTTPS_ONLY:-false}"
    MESHGLASS_QUERY_TIMEOUT: "${MESHGLASS_QUERY_TIMEOUT:-30s}"
    MESHGLASS_DATABASE_DISK_GB: "${MESHGLASS_DATABASE_DISK_GB:-}"
    MESHGLASS_PRIVATE: "${MESHGLASS_PRIVATE:-false}"
    MESHGLASS_PUBLIC_URL: "${MESHGLASS_PUBLIC_URL:-http://localhost:8000}"
    MESHGLASS_LOGIN_LASTS: "${MESHGLASS_LOGIN_LASTS:-7d}"
    MESHGLASS_WEB_WORKERS: "${MESHGLASS_WEB_WORKERS:-2}"
    MESHGLASS_KEEP_RAW: "${MESHGLASS_KEEP_RAW:-7d}"
    MESHGLASS_KEEP_HOURLY: "${MESHGLASS_KEEP_HOURLY:-90d}"
    MESHGLASS_KEEP_TRACES: "${MESHGLASS_KEEP_TRACES:-90d}"
    MESHGLASS_KEEP_OUTPUT: "${MESHGLASS_KEEP_OUTPUT:-3d}"
    MESHGLASS_KEEP_AUDIT: "${MESHGLASS_KEEP_AUDIT:-400d}"
    MESHGLASS_PROXY_USER_HEADER: "${MESHGLASS_PROXY_USER_HEADER:-}"
    MESHGLASS_PROXY_GROUPS_HEADER: "${MESHGLASS_PROXY_GROUPS_HEADER:-}"
    MESHGLASS_PROXY_GROUP_SEPARATOR: "${MESHGLASS_PROXY_GROUP_SEPARATOR:-}"
    MESHGLASS_PROXY_ADDRESSES: "${MESHGLASS_PROXY_ADDRESSES:-}"
    MESHGLASS_PROXY_SECRET: "${MESHGLASS_PROXY_SECRET:-}"
    MESHGLASS_PROXY_VIEWERS: "${MESHGLASS_PROXY_VIEWERS:-}"
    MESHGLASS_PROXY_OPERATORS: "${MESHGLASS_PROXY_OPERATORS:-}"
    MESHGLASS_PROXY_ADMINISTRATORS: "${MESHGLASS_PROXY_ADMINISTRATORS:-}"
    MESHGLASS_PROXY_LOGOUT_URL: "${MESHGLASS_PROXY_LOGOUT_URL:-}"
    MESHGLASS_NRDP_URL: "${MESHGLASS_NRDP_URL:-}"
    MESHGLASS_NRDP_TOKEN: "${MESHGLASS_NRDP_TOKEN:-}"
    MESHGLASS_ICINGA_URL: "${MESHGLASS_ICINGA_URL:-}"
    MESHGLASS_ICINGA_USER: "${MESHGLASS_ICINGA_USER:-}"
    MESHGLASS_ICINGA_PASSWORD: "${MESHGLASS_ICINGA_PASSWORD:-}"
    MESHGLASS_PASSIVE_CA_FILE: "${MESHGLASS_PASSIVE_CA_FILE:-}"
    MESHGLASS_PASSIVE_CHECKS: "${MESHGLASS_PASSIVE_CHECKS:-}"
    MESHGLASS_PASSIVE_EVERY: "${MESHGLASS_PASSIVE_EVERY:-}"
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-timing: &timing
  interval: 15s
  timeout: 10s
  retries: 5
  start_period: 30s

services:
  timescaledb:
    image: timescale/timescaledb:2.19.3-pg17-oss
    restart: unless-stopped
    command: >-
      postgres -c jit=off -c random_page_cost=1.1 -c max_locks_per_transaction=1024 -c wal_compression=lz4
      -c checkpoint_timeout=30min -c max_wal_size=4GB -c max_connections=${MAX_CONNECTIONS:-100}
    environment:
      POSTGRES_USER: meshglass
      POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in .env}"
      TIMESCALEDB_TELEMETRY: "off"
    shm_size: 256m
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      <<: *timing
      test: [CMD, pg_isready, --host=127.0.0.1, --username=meshglass]

  redis:
    # Holds only commands in flight, so it needs no volume.
    image: redis:7.2-alpine
    restart: unless-stopped
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?set REDIS_PASSWORD in .env}", --save, "", --maxmemory, 256mb]
    environment:
      REDISCLI_AUTH: "${REDIS_PASSWORD:?set REDIS_PASSWORD in .env}"
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:6379:6379"]
    healthcheck:
      <<: *timing
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]

  migrate:
    <<: *centre
    restart: "no"
    command: [django-admin, prepare]
    environment:
      <<: *settings
      MESHGLASS_ADMIN_TOKEN: "${MESHGLASS_ADMIN_TOKEN:?set MESHGLASS_ADMIN_TOKEN in .env}"
    depends_on:
      timescaledb: {condition: service_healthy}

  web:
    <<: *centre
    command: [gunicorn, "--config=python:meshglass.gunicorn_config", "--bind=0.0.0.0:8000"]
    # For several, WEB_PORTS is a range such as 8000-8001, and a proxy shares requests between them.
    ports: ["${LISTEN_ADDRESS:-127.0.0.1}:${WEB_PORTS:-8000}:8000"]
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=5)"]

  worker:
    <<: *centre
    command: [celery, --app=meshglass.celery, worker, --pool=threads, --concurrency=8]
    healthcheck:
      <<: *timing
      test: [CMD-SHELL, "celery --app=meshglass.celery inspect ping --destination=celery@$$(hostname)"]

  beat:
    <<: *centre
    command: [celery, --app=meshglass.beat, beat]
    healthcheck:
      <<: *timing
      # Some beat holds the lease; a standby is healthy too.
      test: [CMD, python, -m, meshglass.beat]

  diagnoser:
    <<: *centre
    command: [django-admin, diagnose_continuously]
    healthcheck:
      <<: *timing
      start_period: 2m
      test: [CMD, django-admin, diagnose_continuously, --check]

  agent:
    # Started apart, once its host is in the mesh and has a token: --profile agent up -d agent
    profiles: [agent]
    build: .
    restart: unless-stopped
    network_mode: host  # it must measure the host's network, not Docker's
    command: [meshglass, agent, --server, "${MESHGLASS_SERVER:-http://127.0.0.1:8000}", --token-file, /run/agent.token, --data, agent]
    volumes: ["agent:/var/lib/meshglass", "./agent.token:/run/agent.token:ro"]
    healthcheck:
      <<: *timing
      # The agent touches its plan at each check-in that the centre answers.
      test: [CMD-SHELL, "find agent/plan.json -mmin -2 | grep -q ."]

volumes:
  database:
  agent:
