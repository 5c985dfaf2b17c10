# Adds an S3 server to compose.yaml, for evaluation: docker compose --file compose.yaml --file object-store.yaml up

x-credentials: &credentials
  AWS_ACCESS_KEY_ID: annal
  AWS_SECRET_ACCESS_KEY: evaluation-only

x-client: &client
  <<: *credentials
  AWS_ENDPOINT: http://seaweedfs:8333
  AWS_ALLOW_HTTP: "true"
  AWS_REGION: us-east-1

x-east: &east
  <<: *client
  ANNAL_OBJECT_STORE_URL: s3://annal/east

x-west: &west
  <<: *client
  ANNAL_OBJECT_STORE_URL: s3://annal/west

x-bucket: &bucket
  create-bucket: {condition: service_completed_successfully}

services:
  seaweedfs:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    entrypoint: [weed, server]
    command:
      - -dir=/data
      - -ip=seaweedfs
      - -s3
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=256
      - -volume.max=80
      - -volume.preStopSeconds=0
    environment: *credentials
    volumes: ["objects:/data"]

  create-bucket:
    image: chrislusf/seaweedfs:4.18
    entrypoint: [timeout, "120", sh, -c]
    command:
      - |
        until echo s3.bucket.list | weed shell -master=seaweedfs:9333 | grep -w annal; do
          echo s3.bucket.create -name annal | weed shell -master=seaweedfs:9333 || sleep 1
        done
    depends_on: [seaweedfs]

  east-creator:
    environment: {<<: *east, ANNAL_OBJECT_STORE_AFTER: 1m}
    depends_on: *bucket

  east-querier:
    environment: *east

  west-creator:
    environment: {<<: *west, ANNAL_OBJECT_STORE_AFTER: 1m}
    depends_on: *bucket

  west-querier:
    environment: *west

volumes:
  objects:
