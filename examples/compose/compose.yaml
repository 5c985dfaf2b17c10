# Two regions on one log, on one machine. For evaluation only: one broker, no TLS, and no database passwords.
name: annal

x-annal: &annal
  image: annal
  pull_policy: never
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-server: &server
  <<: *annal
  restart: unless-stopped
  stop_grace_period: 35s

x-log: &log
  ANNAL_KAFKA_BROKERS: kafka:9092

x-api: &api
  ANNAL_LISTEN: 0.0.0.0:8080
  ANNAL_PUBLIC_KEY: /public/public.key
  ANNAL_ACCESS_LOG_SECRET_FILE: /public/access-log.secret

x-querier: &querier
  ANNAL_ACCESS_LOG_URL: http://gateway:8080

x-forwarder: &forwarder
  ANNAL_ADMIN_LISTEN: 0.0.0.0:9090
  ANNAL_DELIVERY_STACKS: east,west
  ANNAL_DESTINATION_KEY: /delivery/destination.key
  ANNAL_TOKEN_FILE: /delivery/feed.token

x-east: &east
  ANNAL_STACK: east
  ANNAL_DATABASE_URL: postgres://annal@east-postgres:5432/annal?sslmode=disable
  ANNAL_ADMIN_LISTEN: 0.0.0.0:9090

x-west: &west
  ANNAL_STACK: west
  ANNAL_DATABASE_URL: postgres://annal@west-postgres:5432/annal?sslmode=disable
  ANNAL_ADMIN_LISTEN: 0.0.0.0:9090

x-postgres: &postgres
  image: postgres:18
  restart: unless-stopped
  environment: {POSTGRES_USER: annal, POSTGRES_HOST_AUTH_METHOD: trust}
  healthcheck:
    # The check uses TCP, because the image's temporary initialization server listens only on its socket.
    test: [CMD, pg_isready, --host=127.0.0.1, --username=annal]
    interval: 2s
    retries: 60

x-completed: &completed {condition: service_completed_successfully}
# A querier that depends on the gateway stops before it, and can flush its access records.
x-started: &started {condition: service_started}
x-healthy: &healthy {condition: service_healthy}

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      retries: 12

  # Only this service and `forwarder-keys` have the signing key. They run as root, because root owns new volumes.
  keys:
    <<: *annal
    user: "0"
    command:
      - sh
      - -ec
      - |
        test -f /private/signing.key || annal keygen --out /private
        cp /private/public.key /public/public.key
        test -f /east-key/checkpoint.key || annal keygen --out /east-key --checkpoint-only --name east
        test -f /west-key/checkpoint.key || annal keygen --out /west-key --checkpoint-only --name west
        # The queriers run as another user, and only they mount these volumes.
        chmod a+r /east-key/checkpoint.key /west-key/checkpoint.key
        cat /east-key/checkpoint.pub /west-key/checkpoint.pub >/public/checkpoint.pub
        test -s /public/access-log.secret || head -c 33 /dev/urandom | base64 >/public/access-log.secret
    volumes: ["private:/private", "public:/public", "east-key:/east-key", "west-key:/west-key"]

  # Writes the key that encrypts destinations' secrets, and the token with which forwarders read the feed.
  forwarder-keys:
    <<: *annal
    user: "0"
    command:
      - sh
      - -ec
      - |
        test -s /delivery/destination.key || head -c 32 /dev/urandom | base64 > /delivery/destination.key
        annal token --key /private/signing.key --account '*' --scope read --sub forwarder --ttl 365d > /delivery/feed.token
    volumes: ["private:/private:ro", "delivery:/delivery"]
    depends_on: {keys: *completed}

  gateway:
    <<: *server
    command: [annal-gateway]
    environment:
      <<: [*log, *api]
      ANNAL_ADMIN_LISTEN: 0.0.0.0:9090
    ports: ["127.0.0.1:8081:8080"]
    volumes: ["public:/public:ro"]
    depends_on: {keys: *completed, east-setup: *completed}

  east-postgres:
    <<: *postgres
    volumes: ["east:/var/lib/postgresql"]

  east-setup:
    <<: *annal
    command: [annal, setup]
    environment:
      <<: [*log, *east]
    depends_on: {kafka: *healthy, east-postgres: *healthy}

  east-creator:
    <<: *server
    command: [annal-creator]
    environment:
      <<: [*log, *east]
    depends_on: {east-setup: *completed}

  east-querier:
    <<: *server
    command: [annal-querier]
    environment:
      <<: [*api, *querier, *east]
      ANNAL_CHECKPOINT_KEY: /east-key/checkpoint.key
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["public:/public:ro", "east-key:/east-key:ro"]
    depends_on: {keys: *completed, east-setup: *completed, gateway: *started}

  east-forwarder:
    <<: *server
    command: [annal-forwarder]
    environment:
      <<: [*log, *api, *forwarder]
      ANNAL_STACK: east
      ANNAL_URL: http://east-querier:8080
    ports: ["127.0.0.1:8083:8080"]
    volumes: ["public:/public:ro", "delivery:/delivery:ro"]
    depends_on: {forwarder-keys: *completed, east-setup: *completed}

  west-postgres:
    <<: *postgres
    volumes: ["west:/var/lib/postgresql"]

  west-setup:
    <<: *annal
    command: [annal, setup]
    environment:
      <<: [*log, *west]
    depends_on: {kafka: *healthy, west-postgres: *healthy}

  west-creator:
    <<: *server
    command: [annal-creator]
    environment:
      <<: [*log, *west]
    depends_on: {west-setup: *completed}

  west-querier:
    <<: *server
    command: [annal-querier]
    environment:
      <<: [*api, *querier, *west]
      ANNAL_CHECKPOINT_KEY: /west-key/checkpoint.key
    ports: ["127.0.0.1:8082:8080"]
    volumes: ["public:/public:ro", "west-key:/west-key:ro"]
    depends_on: {keys: *completed, west-setup: *completed, gateway: *started}

  west-forwarder:
    <<: *server
    command: [annal-forwarder]
    environment:
      <<: [*log, *api, *forwarder]
      ANNAL_STACK: west
      ANNAL_URL: http://west-querier:8080
    ports: ["127.0.0.1:8084:8080"]
    volumes: ["public:/public:ro", "delivery:/delivery:ro"]
    depends_on: {forwarder-keys: *completed, west-setup: *completed}

volumes:
  kafka:
  east:
  west:
  east-key:
  west-key:
  delivery:
  private:
  public:
