# docker compose up --detach --wait
# LOGS=./my-logs docker compose run --rm replay                       every log in that folder
# LOGS=./my-logs docker compose run --rm replay ratings.csv --items movies.csv
# docker compose exec worker cat /keys/api-key                        the key for http://127.0.0.1:8000
# FRESHRANK_RANKER=sim-hard docker compose --profile sim up --detach  SIM, with its offline index builds
#
# docs/kafka.md says more.
name: freshrank

x-environment: &environment
  FRESHRANK_BROKERS: kafka:19092
  FRESHRANK_DATA_DIR: /data
  FRESHRANK_SNAPSHOTS: /snapshots
  FRESHRANK_API_KEY_FILE: /keys/api-key # made on first start
  FRESHRANK_RANKER: # these two come from the shell, if it has them
  FRESHRANK_REBUILD_EVERY:

# /metrics, for other containers on this network that have the API key.
x-exporting: &exporting
  <<: *environment
  FRESHRANK_HOST: 0.0.0.0
  FRESHRANK_METRICS_PORT: 9100

x-freshrank: &freshrank
  build: .
  init: true
  environment: *environment
  depends_on:
    kafka:
      condition: service_healthy

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 3
  start_period: 5m

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports:
      - 127.0.0.1:${KAFKA_PORT:-9092}:9092
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # A producer that came first would otherwise make a topic that forgets after seven days.
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      <<: *health
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]

  learner:
    <<: *freshrank
    restart: unless-stopped
    command: [learner, --alive-file, /data/alive]
    stop_grace_period: 2m # it checkpoints before it exits
    environment: *exporting
    volumes:
      - learner:/data
      - snapshots:/snapshots
      - keys:/keys
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "find /data/alive -mmin -2 | grep -q ."]

  worker:
    <<: *freshrank
    restart: unless-stopped
    command: [worker]
    stop_grace_period: 2m # it saves the histories before it exits
    environment:
      <<: *environment
      FRESHRANK_HOST: 0.0.0.0
      FRESHRANK_PORT: 8000
    ports:
      - 127.0.0.1:${HTTP_PORT:-8000}:8000
    volumes:
      - worker:/data
      - snapshots:/snapshots # it writes those of the histories
      - keys:/keys
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['FRESHRANK_PORT']));
          c.request('GET', '/ready'); raise SystemExit(c.getresponse().status != 200)

  queries:
    <<: *freshrank
    restart: unless-stopped
    command: [queries, --alive-file, /data/alive]
    environment: *exporting
    volumes:
      - keys:/keys
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "find /data/alive -mmin -1 | grep -q ."]

  index:
    <<: *freshrank
    profiles: [sim]
    restart: unless-stopped
    command: [index, --every, "${FRESHRANK_REBUILD_EVERY:-86400}"]
    depends_on:
      learner:
        condition: service_healthy
    volumes:
      - learner:/data # not :ro, since rocksdict rewrites its small config file even to read
      - snapshots:/snapshots

  replay:
    <<: *freshrank
    profiles: [replay]
    entrypoint: [freshrank, replay]
    command: [.]
    working_dir: /logs
    volumes:
      - ${LOGS:-./logs}:/logs:ro

volumes:
  kafka:
  learner:
  worker:
  snapshots:
  keys:
