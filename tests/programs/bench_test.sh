#!/usr/bin/env bash
# bench_test.sh CASE BUILD-FOLDER: checks that scripts/bench measures, and that its report says what
# the samples do. No speed is asked of anything.
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../../scripts/lib/common.sh"
# shellcheck source=tests/support/namespaces.sh
source "$root/tests/support/namespaces.sh"

[[ $1 != two_hosts ]] || enter_namespaces --map-root-user "$@"
built=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
output="$scratch/the user's folder"

bench() { "$root/scripts/bench" --built "$built" --rounds 1 --output "$output" "$@" >/dev/null; }

# has FILE PATTERN...
has() {
  local pattern
  for pattern in "${@:2}"; do
    grep -qE -- "$pattern" "$1" || die "nothing matches '$pattern' in:"$'\n'"$(head -c 8000 "$1")"
  done
}

# gRPC is not among the tests' packages.
expect_no_failure() {
  local excused=grpc
  [[ ! -e $built/bin/grpc_peer ]] || excused=
  if grep -v -e '"result": {"' -e "\"who\": \"$excused\"" "$output/samples.jsonl"; then
    die "a measurement failed"
  fi
}

ratio='\| [0-9.]+ \| 1 of 1 \|'

test_host() {
  bench hot-shm warm-shm pipelined-shm hot-tcp cold memory distribution || true
  expect_no_failure
  has "$output/report.md" "spin floor: [0-9.]+ .s $ratio" "UCX, one way: [0-9.]+ ./s $ratio" \
    "socket floor: [0-9.]+ .s $ratio" "no spare .* spawn floor: [0-9.]+ .s $ratio" 'futex floor' \
    'manager on .shm., resident \| [0-9.]+ MiB' "unbound .* spin floor: [0-9.]+ .s $ratio"
  has "$output/samples.jsonl" '"variant": "", .*"pinned": true' \
    '"variant": "unpinned", .*"hot_timeout_ms": 100, "pinned": false' \
    '^\{"version": 1, "case": "hot-shm", "variant": "", "round": 1, "who": "ucx", "distances": \[[0-9., ]+\], "result": \{"median_us": [0-9.]+\}\}$'
  has "$output/cold.svg" 'No spare' spawn_connect
  has "$output/distribution.svg" 'Futex floor'
}

# probe ARGUMENTS PATTERN...: far fewer calls than the cases make.
probe() {
  local arguments
  read -ra arguments <<<"$1"
  "$built/bin/bench_probe" "${arguments[@]}" >"$scratch/result"
  has "$scratch/result" "${@:2}"
}

test_probes() {
  local positive='[0-9.]*[1-9]'
  probe 'first-calls --repetitions 10 --batches 3' "\"first_us\": $positive" "\"later_us\": $positive"
  probe 'fork-join --repetitions 20' "\"step_us\": $positive" "\"cores\": $(nproc),"
  probe 'fork-join --repetitions 20 --bare' "\"step_us\": $positive"
  probe 'crowd --one-lease --cores 2 --clients 8' "\"calls_per_second\": $positive" '"slowest_share": [01]'
  probe 'queued --repetitions 20000' "\"call_us\": $positive" "\"call_bytes\": $positive"
  probe 'typed-call --repetitions 10 --batches 3' "\"typed_us\": $positive" "\"untyped_us\": $positive"
  probe 'transfer --size 1MiB --repetitions 1' "\"returned_us\": $positive" "\"stored_us\": $positive"
  probe 'many-tasks --repetitions 20000' "\"task_us\": $positive" "\"task_bytes\": $positive"
  probe 'many-tasks --repetitions 2000 --window 10' "\"early_kib\": $positive" "\"late_kib\": $positive"
}

# graph PATTERN FLAGS [LAUNCHER...]: task_bench checks every result by itself.
graph() {
  local flags
  read -ra flags <<<"--workers 2 --width 5 --steps 9 --repetitions 2 --longest 4 --shortest 2 $2"
  "${@:3}" "$built/bin/task_bench" --pattern "$1" "${flags[@]}" >"$scratch/result"
  has "$scratch/result" '^ +4\.[0-9]+ +9 +[0-9.]+ ' '^METG\(50%\): '
}

test_graphs() {
  local pattern
  for pattern in independent stencil butterfly tree all-to-all; do
    graph $pattern '--transport shm'
    graph $pattern '--system openmp'
  done
  graph all-to-all '--transport tcp --workers 4' "$root/scripts/lib/bench/across-namespaces" "$built" 2 2
  [[ -e $built/benchmarks/task_bench_ranks ]] || return 0
  graph butterfly '--system mpi --transport shm'
  graph tree '--system mpi --transport tcp'
}

# refuses PATTERN ARGUMENT...
refuses() {
  local status=0
  bench "${@:2}" 2>"$scratch/errors" || status=$?
  ((status == 2)) || die "the status of '${*:2}' is $status"
  has "$scratch/errors" "$1"
}

test_usage() {
  "$root/scripts/bench" --list >"$scratch/cases"
  has "$scratch/cases" '^hot-shm$' '^instructions$'
  refuses "no case 'hot-shn'" hot-shm hot-shn
  refuses "1 to 9999, not '0'" --rounds 0
  refuses 'go together' --remote 'sh -c'
  refuses "IPv4 address, not 'node2'" --remote 'sh -c' --remote-address node2
  refuses 'has no bin/bench_probe' --built "$scratch"
  [[ ! -e $output ]] || die "a refused run made its folder"
}

test_failing_peer() {
  mkdir "$scratch/bin"
  printf '%s\n' '#!/bin/sh' "echo 'no \"device\" | here' >&2" 'exit 1' >"$scratch/bin/ucx_perftest"
  chmod +x "$scratch/bin/ucx_perftest"
  if PATH=$scratch/bin:$PATH bench hot-shm; then die "the status hides the failure"; fi
  has "$output/report.md" "spin floor: [0-9.]+ .s $ratio" 'UCX: failed \| failed .* \*\*failed\*\*' \
    'did not start: no "device"'
}

test_two_hosts() {
  unshare --net sleep infinity &
  local second=$! host sent
  while [[ /proc/$second/ns/net -ef /proc/$$/ns/net ]]; do sleep 0.01; done
  ip link add wire type veth peer name wire netns "$second"
  for host in "1 $$" "2 $second"; do
    printf '%s\n' 'link set lo up' "address add 198.51.100.${host% *}/24 dev wire" 'link set wire up' |
      nsenter --net --target "${host#* }" ip -batch -
  done
  bench --remote "nsenter --net --target $second sh -c" --remote-address 198.51.100.2 large-tcp ||
    true # UCX looks for the link in /sys, which is still the machine's.
  has "$output/report.md" 'to a second host' "socket floor: [0-9.]+ .s $ratio"
  sent=$(awk '$1 == "wire:" { print $10 }' /proc/net/dev)
  ((sent > 2 * 150 * 1048576)) || die "only $sent bytes crossed the link"
}

# made_up CASE VARIANT WHO ROUND MEMBERS
made_up() { echo "{\"case\": \"$1\", \"variant\": \"$2\", \"who\": \"$3\", \"round\": $4, $5}"; }

# shellcheck disable=SC2016
test_report() {
  local round median=(0 0.3 0.4 0.36 9 9) after=(0 0.2 0.2 0.2 0.8 0.8) page=$scratch/page.md
  mkdir "$output"
  {
    for round in 1 2 3 4 5; do
      made_up hot-shm '' floor $round '"distances": [0.2, 0.2], "result": {"median_us": 0.2}'
      made_up hot-shm '' rfaas $round \
        "\"distances\": [0.2, ${after[round]}], \"result\": {\"median_us\": ${median[round]}, \"p99_us\": 0.72}"
    done
    made_up warm-shm '' floor 1 '"result": {"median_us": 8}'
    made_up warm-shm '' rfaas 1 \
      '"result": {"median_us": 1, "hot_timeout_ms": 0, "in_flight": 1, "sleeps_per_call": 0.4}'
    made_up large-tcp '' ucx 1 '"result": {"median_us": 1500}'
    made_up large-tcp '' rfaas 1 '"result": {"median_us": 750}'
    made_up fork-join '' floor 1 '"result": {"function_share": 0.9}'
    made_up fork-join '' rfaas 1 '"result": {"function_share": 0.5}'
    made_up first-calls '' rfaas 1 '"result": {"first_us": 600, "later_us": 300}'
    made_up machine guest machine 1 '"result": {"kernel": "6.1", "two_hosts": false}'
    made_up hot-verbs unpinned floor 1 '"result": {"median_us": 100}'
    made_up hot-verbs unpinned rfaas 1 '"result": {"median_us": 105}'
    made_up sizes 'shm 8' rfaas 1 '"result": {"median_us": 0.05}'
    made_up sizes 'shm 8' ucx 1 '"failed": "why"'
    made_up sizes 'tcp 8' rfaas 1 '"result": {"median_us": 10}'
  } >"$output/samples.jsonl"
  printf '%s\n' before '<!-- scripts/bench writes from here -->' stale '<!-- to here -->' after >"$page"
  PATH=$venv/bin:$PATH PYTHONPATH=$root/scripts/lib python3 -m bench.report "$output" "$page" >/dev/null

  has "$page" '^before$' '^after$' '\(page/sizes.svg\)' \
    '0.360 µs \| spin floor: 0.200 µs \| 1.80 \(1.65 to 1.90\) \| 3 of 5 \| at most 1.25 \| \*\*no\*\*' \
    'Warm .* \*\*failed\*\*' 'the worker was not asleep' \
    '750 µs \| UCX: 1.50 ms \| 0.50 .* yes' 'rFaaS, `shm` \| 0.050 µs' 'UCX, `shm` \| failed' \
    '0.50 \| bare threads: 0.90 \| .* at least 0.8 \| \*\*no' '600 µs \| .*: 300 µs \| 2.00 .* yes' \
    'unbound \(emulated\) \| 105 µs .* 1.05 .* yes'
  if grep -E 'stale|Cold' "$page"; then die "the page has what was not measured"; fi
  has "$scratch/page/sizes.svg" 'UCX: failed'

  local points='"points": [{"task_us": 4, "granularity_us": 5}, {"task_us": 2, "granularity_us": 5}]'
  {
    made_up graphs-stencil 'stencil 2' rfaas 1 "\"result\": {\"metg_us\": 6, $points}"
    made_up graphs-stencil 'stencil 2' mpi 1 "\"result\": {\"metg_us\": 1, $points}"
    made_up graphs-stencil 'stencil 2' openmp 1 "\"result\": {\"metg_us\": null, $points}"
  } >"$output/samples.jsonl"
  printf '%s\n' '<!-- scripts/bench writes graphs-* from here -->' stale '<!-- to here -->' >>"$page"
  PATH=$venv/bin:$PATH PYTHONPATH=$root/scripts/lib python3 -m bench.report "$output" "$page" >/dev/null
  has "$page" 'spin floor: 0.200 µs' '6.00 µs \| Open MPI: 1.00 µs \| 6.00 .* at most 5 \| \*\*no' \
    'Stencil \| 2 \| 6.00 µs \| 1.00 µs \| not reached'
  if grep stale "$page"; then die "the part on task graphs was not rewritten"; fi
  has "$scratch/page/efficiency.svg" 'OpenMP tasks'
}

"test_$1"
