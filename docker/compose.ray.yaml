# KRAKEN_TOKEN=... RAY_AUTH_TOKEN=... docker compose -f docker/compose.ray.yaml up --detach
x-ray: &ray
  build: {context: .., dockerfile: docker/Dockerfile, target: ray}
  environment: &access
    KRAKEN_RAY: head:6379
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?Set it to a secret of your own}
  shm_size: 2gb
  cap_drop: [ALL]
  restart: unless-stopped

services:
  head:
    <<: *ray
    command: [ray-head]
    healthcheck: {disable: true}

  node:
    <<: *ray
    command: [ray-node, "--num-cpus=${NODE_CPUS:-2}"]
    healthcheck: {disable: true}
    scale: 2

  kraken:
    <<: *ray
    command: [serve, --cores=0]
    environment:
      <<: *access
      KRAKEN_TOKEN: ${KRAKEN_TOKEN:?Set it to a secret of your own}
    ports: ["127.0.0.1:8750:8750"]
    volumes: ["data:/data"]
    stop_grace_period: 30s

volumes:
  data:
