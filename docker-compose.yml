# The sample schedulers, on real servers. docs/deploying.md describes this file.
#
#   docker compose up --build --scale worker=3
#   docker compose run --rm cli publish high_priority_scheduler --count 1000
#   docker compose run --rm cli tail high_priority_scheduler
#
# The schedulers' files are in deploy/compose/conf, and name the servers by their services. The status page is
# at http://127.0.0.1:8234, with the schedulers' metrics at /metrics. `docker compose logs starter` has the link that logs you in.
name: bufferbridge

x-settings: &settings
  BUFFERBRIDGE_TEMPORAL_ADDRESS: temporal:7233
  BUFFERBRIDGE_LIMITER_REDIS_ADDRESS: redis:6379
  # The store has a schema of its own, on the server that Temporal uses.
  BUFFERBRIDGE_PG: postgres://temporal:temporal@postgres:5432/postgres
  BUFFERBRIDGE_INGRESS_TOKEN: ${INGRESS_TOKEN:-only-for-trying}

x-bufferbridge: &bufferbridge
  build: .
  read_only: true
  environment: *settings

x-schedulers: &schedulers
  working_dir: /etc/bufferbridge
  volumes: ["./deploy/compose/conf:/etc/bufferbridge/conf:ro"]

x-rocketmq: &rocketmq
  image: apache/rocketmq:5.3.3
  environment:
    NAMESRV_ADDR: namesrv:9876
    JAVA_OPT_EXT: -Xms256m -Xmx1g -Xmn128m

services:
  # A worker is known as pid@hostname, and every replica has the pid 1. So set neither `hostname` nor a
  # `network_mode` here: either would give all replicas one name.
  worker:
    <<: *bufferbridge
    command: [worker]
    restart: unless-stopped
    stop_grace_period: 16m # the longest timeout; a worker ends as soon as its sends have
    depends_on:
      temporal-namespace: {condition: service_completed_successfully}
      redis: {condition: service_healthy}
      proxy: {condition: service_healthy}

  starter:
    <<: [*bufferbridge, *schedulers]
    command: [apply, --watch, --prune, --config, conf/conf.yml, --status-page]
    restart: unless-stopped
    environment:
      <<: *settings
      BUFFERBRIDGE_HTTP_ADDRESS: 0.0.0.0:8234
      BUFFERBRIDGE_TEMPORAL_UI_URL: http://127.0.0.1:8233
    ports: ["127.0.0.1:8234:8234"]
    depends_on:
      temporal-namespace: {condition: service_completed_successfully}

  ingress:
    <<: [*bufferbridge, *schedulers]
    command: [ingress, --ingress-address, "0.0.0.0:8235"]
    restart: unless-stopped
    ports: ["127.0.0.1:8235:8235"]
    depends_on:
      postgres: {condition: service_healthy}

  # For `docker compose run --rm cli COMMAND`. Its profile keeps `up` from starting it.
  cli:
    <<: [*bufferbridge, *schedulers]
    profiles: [cli]
    command: [status]

  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: temporal
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since at the first start a temporary server answers on the Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, temporal]
      interval: 2s
      retries: 60

  # Creates Temporal's two databases, or brings their schemas up to date. It runs at every `up`.
  temporal-schema:
    image: temporalio/admin-tools:1.31.0
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: 5432
      SQL_USER: temporal
      SQL_PASSWORD: temporal
    entrypoint: [sh, -ec]
    command:
      - |
        prepare() {
          temporal-sql-tool --db "$$1" create
          temporal-sql-tool --db "$$1" setup-schema -v 0.0
          temporal-sql-tool --db "$$1" update-schema -d "/etc/temporal/schema/postgresql/v12/$$2/versioned"
        }
        prepare temporal temporal
        prepare temporal_visibility visibility
    depends_on:
      postgres: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: 5432
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: temporal
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
    volumes: ["./deploy/compose/temporal.yaml:/etc/temporal/dynamic.yaml:ro"]
    ports: ["127.0.0.1:7233:7233"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 2s
      retries: 90
    depends_on:
      temporal-schema: {condition: service_completed_successfully}

  # A stop is remembered for as long as the ended workflow is kept, hence the long retention.
  temporal-namespace:
    image: temporalio/admin-tools:1.31.0
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    entrypoint: [sh, -ec]
    command:
      - |
        for attempt in $$(seq 60); do
          temporal operator namespace describe --namespace default && exit 0
          temporal operator namespace create --namespace default --retention 720h || true
          sleep 2
        done
        exit 1
    depends_on:
      temporal: {condition: service_healthy}

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"]
    depends_on:
      temporal: {condition: service_healthy}

  # The rules' counts are in Redis alone, so it logs every write to its volume.
  redis:
    image: redis:8
    command: [redis-server, --appendonly, "yes"]
    restart: unless-stopped
    volumes: ["redis:/data"]
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 2s
      retries: 60

  namesrv:
    <<: *rocketmq
    command: [sh, mqnamesrv]
    restart: unless-stopped

  # The image has no folder for the store, so a new volume belongs to root, and the broker could not write it.
  broker-volume:
    <<: *rocketmq
    user: root
    command: [chown, "rocketmq:rocketmq", /home/rocketmq/store]
    volumes: ["broker:/home/rocketmq/store"]

  broker:
    <<: *rocketmq
    command: [sh, mqbroker, -c, /etc/rocketmq/broker.conf]
    restart: unless-stopped
    volumes:
      - broker:/home/rocketmq/store
      - ./deploy/compose/broker.conf:/etc/rocketmq/broker.conf:ro
    depends_on:
      namesrv: {condition: service_started}
      broker-volume: {condition: service_completed_successfully}

  # Creates the sample's topics and groups. mqadmin exits 0 whatever happens, so success is read from its output.
  topics:
    <<: *rocketmq
    depends_on: [broker]
    command:
      - sh
      - -ec
      - |
        create() {
          for attempt in $$(seq 60); do
            sh mqadmin "$$@" -c DefaultCluster 2>&1 | grep success && return
            sleep 2
          done
          echo "mqadmin $$* did not succeed; see the broker's log" >&2
          exit 1
        }
        for name in HIGH_PRIORITY LOW_PRIORITY; do
          create updateTopic -t $${name}_BUFFER -a +message.type=NORMAL
          create updateTopic -t $${name}_TARGET -a +message.type=NORMAL
          create updateSubGroup -g $${name}_GROUP
        done

  # It exits if no broker has registered, and remembers a topic that it did not find.
  proxy:
    <<: *rocketmq
    command: [sh, mqproxy]
    restart: unless-stopped
    ports: ["127.0.0.1:8081:8081", "127.0.0.1:8080:8080"] # gRPC, and remoting for a group's offsets
    healthcheck:
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/8081"]
      interval: 2s
      retries: 90
    depends_on:
      topics: {condition: service_completed_successfully}

  # Kafka tells a client which address to use, so the containers and the host each have a listener.
  kafka:
    profiles: [kafka]
    image: apache/kafka:4.1.1
    restart: unless-stopped
    environment:
      CLUSTER_ID: BufferBridgeCompose00w
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    ports: ["127.0.0.1:9092:9092"]

  # It serves the host alone: nsqd has only one address to broadcast. Containers name nsqd itself, as nsqd:4150.
  nsqlookupd:
    profiles: [nsq]
    image: nsqio/nsq:v1.3.0
    command: [/nsqlookupd]
    restart: unless-stopped
    ports: ["127.0.0.1:4161:4161"]

  nsqd:
    profiles: [nsq]
    image: nsqio/nsq:v1.3.0
    command: [/nsqd, --lookupd-tcp-address=nsqlookupd:4160, --broadcast-address=127.0.0.1, --mem-queue-size=0, --data-path=/data]
    restart: unless-stopped
    volumes: ["nsqd:/data"]
    ports: ["127.0.0.1:4150:4150", "127.0.0.1:4151:4151"]
    depends_on: [nsqlookupd]

volumes:
  postgres:
  redis:
  broker:
  kafka:
  nsqd:
