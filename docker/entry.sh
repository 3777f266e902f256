#!/bin/sh
# What the images run: serve [OPTION]..., ray-head, ray-node, health, or any command of kraken's.
#
# KRAKEN_RAY is the head's HOST:PORT. KRAKEN_HOST and KRAKEN_PORT are where the daemon listens.
set -eu
port=${KRAKEN_PORT:-8750}

start_ray() {
  # A head that finds this file does not ask cloud metadata services where it is.
  [ -e "$HOME/ray_bootstrap_config.yaml" ] || echo '{}' >"$HOME/ray_bootstrap_config.yaml"
  export RAY_USAGE_STATS_ENABLED=0
  # Kraken's messages are small, and by default Ray would take a third of the memory for them.
  exec ray start --block --num-gpus=0 --resources='{"TPU": 0}' --object-store-memory=200000000 \
    --node-ip-address="${RAY_NODE_IP:-$(hostname -i | cut -d' ' -f1)}" "$@"
}

# A node ends when it loses its head, so it keeps joining again.
stay_joined() {
  while :; do
    (start_ray --address="$KRAKEN_RAY" "$@") || sleep 5
  done
}

command=${1:-serve}
[ $# = 0 ] || shift
case $command in
serve)
  if [ -n "${KRAKEN_RAY:-}" ]; then
    stay_joined --num-cpus=0 >&2 &
    set -- --ray "$KRAKEN_RAY" "$@"
  fi
  exec kraken serve --data "$PWD" --host "${KRAKEN_HOST:-0.0.0.0}" --port "$port" "$@"
  ;;
ray-head) start_ray --head --port=6379 --num-cpus=0 --include-dashboard=false --no-monitor "$@" ;;
ray-node) stay_joined "$@" ;;
health)
  exec python3 -c '
import http.client, sys
daemon = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]), timeout=10)
daemon.request("GET", "/healthz")
sys.exit(daemon.getresponse().status != 200)' "$port"
  ;;
*) exec kraken "$command" "$@" ;;
esac
