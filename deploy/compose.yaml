# Three replicas, three brokers, two rendezvous and two schedulers, on one machine:
#   SHEAF_TOKEN=... docker compose --file deploy/compose.yaml up --build
name: sheaf

x-sheaf: &sheaf
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: on-failure
  environment:
    SHEAF_TOKEN: ${SHEAF_TOKEN:?Set SHEAF_TOKEN to a long random secret}
    SHEAF_KAFKA: kafka-1:9092,kafka-2:9092,kafka-3:9092
    SHEAF_RENDEZVOUS: http://rendezvous:8700,http://rendezvous-2:8700
    SHEAF_MULTICAST: "off"

x-indexer: &indexer
  <<: *sheaf
  # The first indexer makes the topic, with a copy on each broker that is up by then.
  depends_on:
    kafka-1: { condition: service_healthy }
    kafka-2: { condition: service_healthy }
    kafka-3: { condition: service_healthy }

x-broker: &broker
  image: apache/kafka:4.1.0
  restart: on-failure
  healthcheck:
    test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:9092", --list]
    interval: 15s
    timeout: 15s
    start_period: 60s

x-broker-settings: &broker-settings
  KAFKA_PROCESS_ROLES: broker,controller
  KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
  KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
  KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka-1:9093,2@kafka-2:9093,3@kafka-3:9093
  KAFKA_LOG_DIRS: /var/lib/kafka/data

services:
  kafka-1:
    <<: *broker
    environment:
      <<: *broker-settings
      KAFKA_NODE_ID: 1
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka-1:9092
    volumes: ["kafka-1:/var/lib/kafka/data"]
  kafka-2:
    <<: *broker
    environment:
      <<: *broker-settings
      KAFKA_NODE_ID: 2
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka-2:9092
    volumes: ["kafka-2:/var/lib/kafka/data"]
  kafka-3:
    <<: *broker
    environment:
      <<: *broker-settings
      KAFKA_NODE_ID: 3
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka-3:9092
    volumes: ["kafka-3:/var/lib/kafka/data"]

  rendezvous:
    <<: *sheaf
    command: rendezvous --public-url http://rendezvous:8700
    volumes: ["rendezvous:/data"]
  rendezvous-2:
    <<: *sheaf
    command: rendezvous --public-url http://rendezvous-2:8700
    volumes: ["rendezvous-2:/data"]

  indexer-1:
    <<: *indexer
    command: indexer --public-url http://indexer-1:8700
    ports: ["127.0.0.1:8701:8700"]
    volumes: ["indexer-1:/data"]
  indexer-2:
    <<: *indexer
    command: indexer --public-url http://indexer-2:8700
    ports: ["127.0.0.1:8702:8700"]
    volumes: ["indexer-2:/data"]
  indexer-3:
    <<: *indexer
    command: indexer --public-url http://indexer-3:8700
    ports: ["127.0.0.1:8703:8700"]
    volumes: ["indexer-3:/data"]

  scheduler:
    <<: *sheaf
    command: scheduler --failover sheaf --public-url http://scheduler:8700
    ports: ["127.0.0.1:8700:8700"]
    volumes: ["scheduler:/data"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://localhost:8700/healthz')"]
      interval: 5s
      start_period: 120s
  scheduler-2:
    <<: *sheaf
    command: scheduler --failover sheaf --public-url http://scheduler-2:8700
    ports: ["127.0.0.1:8704:8700"]
    volumes: ["scheduler-2:/data"]
    # The first scheduler brings its tasks into the group.
    depends_on:
      scheduler: { condition: service_healthy }

volumes:
  kafka-1:
  kafka-2:
  kafka-3:
  rendezvous:
  rendezvous-2:
  indexer-1:
  indexer-2:
  indexer-3:
  scheduler:
  scheduler-2:
