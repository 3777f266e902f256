# KRAKEN_TOKEN=... docker compose -f docker/compose.yaml up --detach
services:
  kraken:
    build: {context: .., dockerfile: docker/Dockerfile, target: daemon}
    environment:
      KRAKEN_TOKEN: ${KRAKEN_TOKEN:?Set it to a secret of your own}
    ports: ["127.0.0.1:8750:8750"]
    volumes: ["data:/data"]
    shm_size: 2gb # targets' scratch folders
    cap_drop: [ALL]
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  data:
