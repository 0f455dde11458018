# Apache Kafka and the service, on one machine. From the host, Kafka is at 127.0.0.1:9092, and
# metrics and health are at http://127.0.0.1:8750.
name: stream-lp

services:
  kafka:
    image: &kafka-image apache/kafka:4.3.2
    restart: unless-stopped
    ports:
      - 127.0.0.1:9092:9092
    # One KAFKA_ variable makes the image drop its whole default configuration.
    environment:
      CLUSTER_ID: c3RyZWFtLWxwLWxvY2FsAA
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --list
      interval: 30s
      timeout: 20s
      start_period: 60s

  # The input is the log from which lost state is rebuilt, so it is kept for ever.
  input-topic:
    image: *kafka-image
    command: >
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --create --if-not-exists
      --topic interactions --partitions 3 --config retention.ms=-1
    depends_on:
      kafka:
        condition: service_healthy

  stream-lp:
    build:
      context: .
      dockerfile: deploy/Dockerfile
    restart: unless-stopped
    stop_grace_period: 60s
    ports:
      - 127.0.0.1:8750:8750
    environment:
      STREAM_LP_BOOTSTRAP_SERVERS: kafka:19092
      STREAM_LP_WINDOW: ${STREAM_LP_WINDOW:-1d}
    volumes:
      - state:/var/lib/stream-lp
    depends_on:
      input-topic:
        condition: service_completed_successfully

volumes:
  kafka:
  state:
