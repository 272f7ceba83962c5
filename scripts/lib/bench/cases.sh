# shellcheck shell=bash
# The cases of scripts/bench. Each starts its servers, and says who takes turns with whom.

# shellcheck disable=SC2034
all_cases=(hot-shm warm-shm pipelined-shm large-shm hot-tcp large-tcp hot-fabric cold cold-library
  cold-sandboxes memory crowd sizes distribution applications break-even
  hot-verbs large-verbs instructions cold-verbs memory-verbs break-even-verbs)

needs_rdma() { [[ $1 == *-verbs || $1 == instructions ]]; }

mebibyte=1048576

case_hot_shm() {
  start_quiet_node shm near shm
  watch_distance
  take_turns 15 '' 'floor floor spin 8 30000' 'rfaas calls shm 8 30000' 'ucx ucx shm 8 30000'
}

case_warm_shm() {
  start_quiet_node shm near shm
  watch_distance
  take_turns 15 '' 'floor floor futex 8 1000' 'rfaas calls shm 8 1000 --hot-timeout 0'
}

case_pipelined_shm() {
  start_quiet_node shm near shm
  watch_distance
  take_turns 15 '' 'rfaas calls shm 8 200000 --in-flight 32' 'ucx ucx_message_rate 400000'
}

case_large_shm() {
  start_quiet_node shm near shm
  watch_distance
  take_turns 9 '' "floor floor memcpy $mebibyte 1000" "rfaas calls shm $mebibyte 1000" \
    "ucx ucx shm $mebibyte 200"
}

case_hot_tcp() {
  start_quiet_node tcp far tcp
  start_echo socket
  start_echo grpc
  watch_distance
  take_turns 15 '' 'floor echoes socket 8 2000' 'rfaas calls tcp 8 2000' 'ucx ucx tcp 8 2000' \
    'grpc echoes grpc 8 500'
}

case_large_tcp() {
  start_quiet_node tcp far tcp
  start_echo socket
  watch_distance
  take_turns 15 '' "floor echoes socket $mebibyte 150" "rfaas calls tcp $mebibyte 150" \
    "ucx ucx tcp $mebibyte 150"
}

# fi_pingpong has no warm-up, so it runs long enough for its first exchange not to count.
case_hot_fabric() {
  local provider place count
  for provider in tcp shm; do
    if [[ $provider == tcp ]]; then place=far count=20000; else place=near count=200000; fi
    start_quiet_node "$provider" "$place" fabric --fabric-provider "$provider" \
      --fabric-domain "$(fabric_domain "$provider" "${far_link:?}")"
    watch_distance
    take_turns 5 "$provider" "libfabric libfabric $provider 8 $count" \
      "rfaas calls $provider 8 $count --fabric-provider $provider --fabric-domain $(fabric_domain "$provider" "${near_link:?}")"
  done
}

spawn='floor floor spawn 8 30'

case_cold() {
  start_node spare near shm
  start_node none near shm --spares 0
  take_turns 9 spare "$spawn" 'rfaas leases spare 15 10 --uncached'
  take_turns 9 no-spare "$spawn" 'rfaas leases none 15 10 --uncached'
  take_turns 5 cached "$spawn" 'rfaas leases spare 15 10'
}

case_cold_library() {
  start_node spare near shm
  take_turns 3 large "$spawn" 'rfaas large_leases spare 3 10 --uncached'
  take_turns 3 large-cached "$spawn" 'rfaas large_leases spare 3 10'
}

# in_sandbox KIND REPETITIONS PAUSE [MANAGER-FLAG...]: the pause lets the next spare start.
in_sandbox() {
  start_node spare near shm --sandbox "$1" --spares 1 "${@:4}"
  take_turns 3 "$1" "$spawn" "rfaas leases spare $2 $3 --uncached"
  stop_servers
  start_node none near shm --sandbox "$1" --spares 0 "${@:4}"
  take_turns 3 "$1-no-spare" "$spawn" "rfaas leases none $2 $(($3 / 4)) --uncached"
  stop_servers
}

case_cold_sandboxes() {
  in_sandbox bubblewrap 5 60
  make_container_image rfaas-bench || true # The manager will say that there is none.
  in_sandbox container 1 1000 --container-engine podman --container-image rfaas-bench
}

memory_on() {
  start_node node near "$1"
  take_turns 1 "$1" 'executor executor_memory node' 'manager manager_memory node'
  stop_servers
}

case_memory() {
  memory_on shm
  memory_on tcp
}

case_crowd() {
  local transport count contenders
  for transport in shm tcp; do
    start_quiet_node "$transport" near "$transport" --cores 16
    contenders=()
    for count in 1 2 4 16; do
      contenders+=("$count timed $transport bench_probe crowd --hot-timeout -1 --clients $count")
    done
    take_turns 3 "$transport" "${contenders[@]}"
  done
  contenders=()
  for count in 1 2 4 16; do
    contenders+=("$count timed shm parallel_invocations --hot-timeout -1 --cores $count --repetitions 1000")
  done
  take_turns 3 one-client "${contenders[@]}"
}

case_sizes() {
  local size many few
  start_quiet_node shm near shm
  start_quiet_node tcp far tcp
  start_echo socket
  start_echo grpc
  for size in 8 512 8192 65536 $mebibyte; do
    many=$((200000000 / (size + 10000))) few=$((100000000 / (size + 100000)))
    take_turns 3 "shm $size" "rfaas calls shm $size $many" "ucx ucx shm $size $many" \
      "libfabric libfabric shm $size $((many * 3))"
    take_turns 3 "tcp $size" "floor echoes socket $size $few" "rfaas calls tcp $size $few" \
      "ucx ucx tcp $size $few" "grpc echoes grpc $size $((few / 2))"
  done
}

case_distribution() {
  local who
  start_quiet_node shm near shm
  start_quiet_node tcp far tcp
  start_echo socket
  start_echo grpc
  # Many short rounds, so that these two see the same mix of the cores' placements.
  take_turns 40 rounds 'spin keeping spin floor spin 8 4000' 'hot keeping hot calls shm 8 4000'
  take_turns 5 rounds 'futex keeping futex floor futex 8 2000' 'warm keeping warm calls shm 8 2000 --hot-timeout 0' \
    'socket keeping socket echoes socket 8 4000' 'tcp keeping tcp calls tcp 8 4000' \
    'grpc keeping grpc echoes grpc 8 2000'
  for who in spin hot futex warm socket tcp grpc; do sample all 1 "$who" percentiles "$who"; done
}

# These programs alternate with their local versions by themselves.
case_applications() {
  start_quiet_node shm near shm
  take_turns 1 'black_scholes 2000000' 'rfaas on_node shm examples/black_scholes --cores 2 --options 2000000'
  take_turns 1 'black_scholes 20000000' 'rfaas on_node shm examples/black_scholes --cores 2 --options 20000000 --repetitions 3'
  take_turns 1 'jacobi 500' 'rfaas on_node shm examples/jacobi --cores 2 --unknowns 500'
  take_turns 1 'jacobi 5000' 'rfaas on_node shm examples/jacobi --cores 2 --unknowns 5000 --repetitions 3'
}

# break_even TRANSPORT near|far ROUNDS [FLAG...]
break_even() {
  start_quiet_node "$1" "$2" "$1"
  take_turns "$3" "$1" "rfaas on_node $1 examples/break_even ${*:4}"
}

case_break_even() {
  break_even shm near 3
  break_even tcp far 3
}

# Emulation is slow, so the guest gets fewer repetitions.
verbs_times() { if [[ ${RFAAS_TEST_GUEST:-} ]]; then echo "$1"; else echo $(($1 * 20)); fi; }

# against_verbs ROUNDS SIZE REPETITIONS HOT-TIMEOUT: the last outlasts the gap between two calls.
against_verbs() {
  start_quiet_node node far verbs
  start_echo verbs
  own_turns "$1" calls_and_verbs_floor node "${@:2}"
  sample '' 1 perftest perftest "$2" "$3"
}

case_hot_verbs() { against_verbs 25 8 "$(verbs_times 300)" 30; }
case_large_verbs() { against_verbs 5 "$mebibyte" "$(verbs_times 5)" 200; }

# A count is the same each time.
case_instructions() { sample '' 1 rfaas count_instructions; }

case_cold_verbs() {
  start_node node far verbs
  if [[ ${RFAAS_TEST_GUEST:-} ]]; then
    take_turns 1 verbs 'floor floor spawn 8 10' 'rfaas leases node 5 700 --uncached'
  else
    take_turns 9 verbs "$spawn" 'rfaas leases node 15 50 --uncached'
  fi
}

case_memory_verbs() { memory_on verbs; }
case_break_even_verbs() { break_even verbs far 1 ${RFAAS_TEST_GUEST:+--repetitions 5}; }
