# shellcheck shell=bash
# shellcheck disable=SC2154 # The variables are those of `measure`.
# How rFaaS, each floor and each peer is run once. Each prints a JSON object, in which a time is that
# of a whole round trip.

bounded() {
  timeout --foreground --kill-after 5 120 "$@" && return
  local status=$?
  ((status != 124)) || echo "it did not end within two minutes" >&2
  return "$status"
}

as_client() { bounded taskset -c "$client_core" "$@"; }

# --- rFaaS

# start_node NAME near|far TRANSPORT [MANAGER-FLAG...]: an executor manager with a key of its own.
start_node() {
  local name=$1 place=$2 transport=$3 host key=$scratch/$1.key port
  shift 3
  [[ $place == near ]] || key=$far_scratch/$name.key
  host=$(host_of "$place" "$transport" 2>/dev/null) || host=127.0.0.1
  start_server "$name" "$place" two "$built/bin/executor_manager" --listen "$host:0" --key-file "$key" "$@"
  port=$(port_of "$name" 2>/dev/null) || return 0
  (umask 077 && at "$place" cat "$key" </dev/null >"$scratch/$name.client-key")
  echo "$transport" >"$scratch/$name.transport"
  printf '{"executors": [{"node": "bench", "address": "%s", "port": %s, "cores": 0, "memory": 0}]}' \
    "$host" "$port" >"$scratch/$name.json"
}

# start_quiet_node NAME near|far TRANSPORT [MANAGER-FLAG...]: no spare starts beside the timed calls.
start_quiet_node() { start_node "$@" --spares 0; }

# on_node NAME PROGRAM [ARGUMENT...]
on_node() {
  local files=$scratch/$1
  port_of "$1" >/dev/null
  bounded "$built/$2" "${@:3}" --json --transport "$(<"$files.transport")" \
    --executors-database "$files.json" --key-file "$files.client-key"
}

# timed NODE PROGRAM [ARGUMENT...]: the same for a benchmarker, every call of which has a deadline.
timed() { on_node "$1" "bin/$2" "${@:3}" --timeout 60; }

# calls NODE SIZE REPETITIONS [FLAG...]
calls() { timed "$1" warm_benchmarker --pin --hot-timeout -1 --size "$2" --repetitions "$3" "${@:4}"; }

# calls_and_verbs_floor NODE SIZE REPETITIONS HOT-TIMEOUT [FLAG...]
calls_and_verbs_floor() {
  local server
  server=$(host_of far verbs):$(port_of verbs)
  timed "$1" bench_probe verbs-turns --server "$server" --pin --size "$2" --repetitions "$3" --hot-timeout "${@:4}"
}

# leases NODE REPETITIONS PAUSE [FLAG...]
leases() { timed "$1" cold_benchmarker --repetitions "$2" --pause "$3" "${@:4}"; }

# The sample library and random bytes, which a node must take like any others.
large_leases() {
  local library=$scratch/libfunctions.so
  if [[ ! -f $library ]]; then
    { cat "$built/examples/libfunctions.so" && head -c 50000000 /dev/urandom; } >"$library"
  fi
  leases "$@" --functions "$library"
}

# The worker's ring has seen calls that fill its slots.
executor_memory() { timed "$1" bench_probe footprint --hot-timeout 0 --size 8k; }

manager_memory() {
  local port process
  port=$(port_of "$1")
  process=$(ss -Hltnp "sport = :$port" | grep -oP 'pid=\K[0-9]+')
  awk '$1 == "VmRSS:" { printf "{\"resident_kib\": %d}", $2 }' "/proc/$process/status"
}

# On one core, since a step then needs no interrupt between cores.
count_instructions() {
  LD_LIBRARY_PATH=$build_folder/lib as_client "$build_folder/bin/bench_probe" instructions --timeout 3600
}

# Podman gets settings and a store of its own.
make_container_image() {
  local folder=$scratch/podman
  export CONTAINERS_STORAGE_CONF=$folder/storage.conf CONTAINERS_CONF=$folder/containers.conf
  mkdir "$folder"
  printf '%s\n' '[storage]' "driver='vfs'" "runroot='$folder/run'" "graphroot='$folder/store'" \
    "rootless_storage_path='$folder/store'" >"$CONTAINERS_STORAGE_CONF"
  printf '%s\n' '[containers]' "default_ulimits=['nofile=1024:1024','nproc=1024:1024']" '[engine]' \
    "runtime='runc'" "cgroup_manager='cgroupfs'" "events_logger='none'" "tmp_dir='$folder/engine'" \
    >"$CONTAINERS_CONF"
  "$root/tests/executor_manager/make-image" "$1" "$built/libexec/rfaas/executor" \
    "$built/examples/libfunctions.so" >&2
}

remove_container_image() {
  [[ ! -d $scratch/podman ]] || podman rmi --all --force &>/dev/null || true
}

# --- The floors, and gRPC

# floor NAME SIZE REPETITIONS [FLAG...]
floor() { bounded "$built/bin/bench_probe" "$1" --size "$2" --repetitions "$3" "${@:4}"; }

# start_echo socket|verbs|grpc, and then: echoes socket|verbs|grpc SIZE REPETITIONS [FLAG...]
echo_program() {
  if [[ $1 == grpc ]]; then program=("$built/bin/grpc_peer"); else program=("$built/bin/bench_probe" "$1"); fi
}

start_echo() {
  local program host
  echo_program "$1"
  host=$(host_of far "$1" 2>/dev/null) || host=127.0.0.1
  start_server "$1" far one "${program[@]}" --serve "$host:0"
}

echoes() {
  local program server
  echo_program "$1"
  server=$(host_of far "$1"):$(port_of "$1")
  as_client "${program[@]}" --server "$server" --size "$2" --repetitions "$3" "${@:4}"
}

# --- Peers whose server answers one client. They print half of a round trip.

# with_peer near|far COMMAND...: starts the server, and sets `port`. A sample is a subshell.
with_peer() {
  trap 'stop_server peer' EXIT
  start_server peer "$1" one "${@:2}"
  port=$(port_of peer)
}

# figure KEY FACTOR: the last line of input has the number.
figure() {
  awk -v key="$1" -v factor="$2" '{ last = $0 } END {
    if (last !~ /^ *[0-9]+(\.[0-9]+)? *$/ || last + 0 == 0) { print "it printed no figure" >"/dev/stderr"; exit 1 }
    printf "{\"%s\": %.4f}", key, last * factor
  }'
}

# ucx_perftest_on shm|tcp TEST SIZE REPETITIONS
ucx_perftest_on() {
  local place=far layers=tcp port
  [[ $1 == tcp ]] || place=near layers=posix,cma
  with_peer "$place" env "UCX_TLS=$layers" "UCX_NET_DEVICES=$far_link" ucx_perftest -p PORT
  as_client env "UCX_TLS=$layers" "UCX_NET_DEVICES=$near_link" ucx_perftest "$(host_of "$place" "$1")" \
    -p "$port" -t "$2" -s "$3" -n "$4" -w $(($4 / 10)) -f -v | tee "$scratch/peer" >&2 # Its errors go there too.
}

# ucx shm|tcp SIZE REPETITIONS
ucx() {
  ucx_perftest_on "$1" ucp_am_lat "$2" "$3"
  cut -d, -f2 "$scratch/peer" | figure median_us 2
}

ucx_message_rate() {
  ucx_perftest_on shm ucp_am_bw 8 "$1"
  cut -d, -f8 "$scratch/peer" | figure calls_per_second 1
}

# fabric_domain PROVIDER LINK
fabric_domain() { if [[ $1 == shm ]]; then echo shm; else echo "$2"; fi; }

# libfabric shm|tcp SIZE REPETITIONS
libfabric() {
  local place=far port flags=(fi_pingpong -e rdm -p "$1" -S "$2" -I "$3")
  [[ $1 == tcp ]] || place=near
  with_peer "$place" env "FI_TCP_IFACE=$far_link" "${flags[@]}" -d "$(fabric_domain "$1" "$far_link")" -B PORT
  as_client env "FI_TCP_IFACE=$near_link" "${flags[@]}" -d "$(fabric_domain "$1" "$near_link")" \
    -P "$port" "$(host_of "$place" "$1")" | awk '{ print $7 }' | figure mean_us 2
}

# perftest SIZE REPETITIONS
perftest() {
  local port flags=(ib_write_lat --rdma_cm --CPU-freq --size "$1" --iters "$2")
  with_peer far "${flags[@]}" --port PORT
  as_client "${flags[@]}" --port "$port" "$(host_of far verbs)" |
    awk -v size="$1" '$1 == size { print $5 }' | figure median_us 2
}

# --- Distributions

# keeping NAME COMMAND...: also keeps the time of each repetition.
keeping() {
  "${@:2}" --output-stats "$scratch/times.csv"
  sed '1d; s/.*,//' "$scratch/times.csv" >>"$scratch/$1.times"
}

# Those of all rounds together, at shares of 1 - 10^(-step / 20).
percentiles() {
  sort -n "$scratch/$1.times" | awk '{ time[NR] = $1 } END {
    printf "{\"percentiles\": ["
    for (step = 0; step <= 80 && (above = 10 ^ (-step / 20)) * NR >= 10; step++) {
      printf "%s[%g, %g]", step ? ", " : "", above, time[int((1 - above) * NR) + 1] / 1000
    }
    printf "]}"
  }'
}
