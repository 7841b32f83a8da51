# The sample in conf/, on real servers:
#
#   docker compose up --build --scale worker=3
#
# The sample files name the proxy as 127.0.0.1:8081, so the workers share the proxy's network. The same
# files then serve `publish` and `tail` on the host.
#
# `docker compose --profile kafka --profile nsq up kafka nsqd` starts those brokers, for a BufferBridge on the host.
#
# The status page is at http://127.0.0.1:8234, with the schedulers' metrics at /metrics.
name: bufferbridge

x-bufferbridge: &bufferbridge
  build: .
  read_only: true
  restart: unless-stopped
  environment:
    BUFFERBRIDGE_TEMPORAL_ADDRESS: temporal:7233
    BUFFERBRIDGE_LIMITER_REDIS_ADDRESS: redis:6379

x-rocketmq: &rocketmq
  image: apache/rocketmq:5.3.3
  environment:
    NAMESRV_ADDR: namesrv:9876
    JAVA_OPT_EXT: -Xms256m -Xmx1g -Xmn128m

services:
  worker:
    <<: *bufferbridge
    command: [worker]
    network_mode: service:proxy
    stop_grace_period: 45s
    depends_on: [temporal, redis, proxy]

  starter:
    <<: *bufferbridge
    command: [apply, --watch, --prune, --config, conf/conf.yml, --status-page]
    environment:
      BUFFERBRIDGE_TEMPORAL_ADDRESS: temporal:7233
      BUFFERBRIDGE_HTTP_ADDRESS: 0.0.0.0:8234
      BUFFERBRIDGE_TEMPORAL_UI_URL: http://127.0.0.1:8233
    ports: ["127.0.0.1:8234:8234"]
    working_dir: /etc/bufferbridge
    volumes: ["./conf:/etc/bufferbridge/conf:ro"]
    depends_on: [temporal]

  postgres:
    image: postgres:16
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: temporal
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --username, temporal]
      interval: 2s
      retries: 60

  temporal:
    image: temporalio/auto-setup:1.29.1
    environment:
      DB: postgres12
      DB_PORT: 5432
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: temporal
      # A stop is remembered for as long as the ended workflow is kept.
      DEFAULT_NAMESPACE_RETENTION: 720h
    ports: ["127.0.0.1:7233:7233"]
    depends_on:
      postgres: {condition: service_healthy}

  temporal-ui:
    image: temporalio/ui:2.42.1
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"]
    depends_on: [temporal]

  redis:
    image: redis:8
    ports: ["127.0.0.1:6379:6379"]

  namesrv:
    <<: *rocketmq
    command: [sh, mqnamesrv]

  broker:
    <<: *rocketmq
    command: [sh, mqbroker]
    depends_on: [namesrv]

  # Creates the sample's topics and groups. mqadmin exits 0 whatever happens, hence the greps.
  topics:
    <<: *rocketmq
    depends_on: [broker]
    command:
      - sh
      - -c
      - |
        create() { until sh mqadmin "$$@" -c DefaultCluster 2>&1 | grep success; do sleep 2; done; }
        for name in HIGH_PRIORITY LOW_PRIORITY; do
          create updateTopic -t $${name}_BUFFER -a +message.type=NORMAL
          create updateTopic -t $${name}_TARGET -a +message.type=NORMAL
          create updateSubGroup -g $${name}_GROUP
        done

  # It exits if no broker has registered, and remembers a topic that it did not find.
  proxy:
    <<: *rocketmq
    command: [sh, mqproxy]
    restart: on-failure
    ports: ["127.0.0.1:8081:8081"]
    depends_on:
      topics: {condition: service_completed_successfully}

  kafka:
    profiles: [kafka]
    image: apache/kafka:4.1.1 # By default it is one node in KRaft mode, which gives its address as localhost:9092.
    ports: ["127.0.0.1:9092:9092"]

  nsqlookupd:
    profiles: [nsq]
    image: nsqio/nsq:v1.3.0
    command: [/nsqlookupd]
    ports: ["127.0.0.1:4161:4161"]

  nsqd:
    profiles: [nsq]
    image: nsqio/nsq:v1.3.0
    command: [/nsqd, --lookupd-tcp-address=nsqlookupd:4160, --broadcast-address=127.0.0.1, --mem-queue-size=0]
    ports: ["127.0.0.1:4150:4150", "127.0.0.1:4151:4151"]
    depends_on: [nsqlookupd]

volumes:
  postgres:
