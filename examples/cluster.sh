#!/usr/bin/env bash
# Runs a cluster of three nodes on loopback until Ctrl-C, with its data in a temporary folder.
#
#   cluster.sh [PORT]   the nodes' ports start at PORT (5700), PORT+10 and PORT+20
#
# The broker is $CROSSDOCK, or else this checkout's release or debug build, or else the one on PATH.
set -euo pipefail

NODES=(a b c)
RESTART_SECONDS=10

fail() {
  echo "cluster.sh: $1" >&2
  exit 1
}

first_port=${1:-5700}
if [[ $# -gt 1 || ! $first_port =~ ^[1-9][0-9]{3,4}$ ]] || ((first_port < 1024 || first_port > 65500)); then
  echo "usage: cluster.sh [PORT], with a port from 1024 to 65500" >&2
  exit 2
fi

target=$(cd "$(dirname "$0")/.." && pwd)/target
if [[ -n ${CROSSDOCK:-} ]]; then
  crossdock=$(command -v "$CROSSDOCK") || fail "\$CROSSDOCK names $CROSSDOCK, which is not an executable"
else
  crossdock=$(command -v "$target/release/crossdock" || command -v "$target/debug/crossdock" || command -v crossdock) ||
    fail "found no broker: run 'cargo build --release', or set \$CROSSDOCK"
fi
# Variables beat the file, so one meant for another broker would give all three nodes its ports or its data.
for variable in ${!CROSSDOCK_*}; do
  [[ $variable == CROSSDOCK_LOG ]] || unset "$variable"
done

# address INDEX OFFSET
address() {
  echo "127.0.0.1:$((first_port + 10 * $1 + $2))"
}

row() {
  printf '%-5s %-16s %-16s %-16s %s\n' "$@"
}

configure() {
  cat >"$folder/${NODES[$1]}.toml" <<TOML
[listeners]
amqp = "$(address "$1" 0)"
stomp = "$(address "$1" 1)"
websocket = "$(address "$1" 2)"
http = "$(address "$1" 3)"
native = "$(address "$1" 4)"
quic = "$(address "$1" 4)"

[store]
data-dir = "${NODES[$1]}"

[cluster]
node = "${NODES[$1]}"
secret = "$secret"
members = { a = "$(address 0 4)", b = "$(address 1 4)", c = "$(address 2 4)" }
TOML
}

start() {
  "$crossdock" serve --config "$folder/${NODES[$1]}.toml" >>"$folder/${NODES[$1]}.log" 2>&1 &
  pids[$1]=$!
}

# Starts a node again some time after it was killed or stopped. One that fails by itself ends the example.
supervise() {
  local node=${NODES[$1]} status=0
  if [[ -z ${pids[$1]} ]]; then
    ((SECONDS >= restart_at[$1])) || return 0
    echo "Starting $node again."
    start "$1"
  elif ! kill -0 "${pids[$1]}" 2>/dev/null; then
    wait "${pids[$1]}" || status=$?
    pids[$1]=
    ((status == 0 || status > 128)) || fail "node $node failed: $(tail -n 5 "$folder/$node.log")"
    echo "$node is down, and will be started again in $RESTART_SECONDS seconds."
    restart_at[$1]=$((SECONDS + RESTART_SECONDS))
  fi
}

# A node is believed only about itself, since a follower goes on naming a dead leader until the next election.
announce_if_new_leader() {
  local node=${NODES[$1]} pid=${pids[$1]} status
  [[ -n $pid && $pid != "$leader_pid" ]] || return 0
  status=$("$crossdock" cluster status --config "$folder/$node.toml" --json 2>/dev/null) || return 0
  if [[ ${status//[[:space:]]/} == *"\"leader\":\"$node\""* ]]; then
    echo "$node leads. To see another take over: kill -9 $pid"
    leader_pid=$pid
  fi
}

stop() {
  trap '' INT TERM HUP
  for pid in $(jobs -pr); do kill "$pid" 2>/dev/null || true; done
  wait
  rm -rf "$folder"
}

pids=() restart_at=() leader_pid=
secret=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
folder=$(mktemp -d "${TMPDIR:-/tmp}/crossdock-cluster.XXXXXX")
trap stop EXIT
trap 'exit 0' INT TERM HUP

row Node AMQP STOMP Native Console
for i in "${!NODES[@]}"; do
  configure "$i"
  start "$i"
  row "${NODES[i]}" "$(address "$i" 0)" "$(address "$i" 1)" "$(address "$i" 4)" "http://$(address "$i" 3)/#/cluster"
done
cat <<TEXT

Any node serves any client. Log in as guest, with the password guest. In another terminal:

  $(printf '%q cluster status --config %q' "$crossdock" "$folder/a.toml")
  $(printf %q "$crossdock") send orders 'two pallets' --url http://$(address 1 3)
  $(printf %q "$crossdock") receive orders --url http://$(address 2 3)

Settings, logs and data are in $folder. Ctrl-C stops the nodes and deletes it.

TEXT

while true; do
  for i in "${!NODES[@]}"; do
    supervise "$i"
    announce_if_new_leader "$i"
  done
  sleep 1
done
