# shellcheck shell=bash
# The two places of a measurement, and the servers that run there. Clients are `near`. `far` is the
# host that --remote reaches, or else this one too.

declare -A server_input server_output server_process

# Sets server_core and client_core to the first two that this process may use.
# shellcheck disable=SC2034
find_cores() {
  local name list range core cores=()
  while read -r name list && [[ $name != Cpus_allowed_list: ]]; do :; done </proc/self/status
  for range in ${list//,/ }; do
    for ((core = ${range%-*}; core <= ${range#*-}; core++)); do cores+=("$core"); done
  done
  server_core=${cores[0]} client_core=${cores[1]:-${cores[0]}}
}

# at near|far COMMAND...
at() {
  local place=$1
  shift
  if [[ $place == far && ${remote:-} ]]; then $remote "${*@Q}"; else "$@"; fi
}

# host_of near|far TRANSPORT: the address at which a server listens.
host_of() {
  if [[ $1 == far && $remote ]]; then
    echo "${remote_address:?}"
  elif [[ $2 == verbs ]]; then
    echo "${rdma_host:?this host has no active RDMA port with an IPv4 address}"
  else
    echo 127.0.0.1
  fi
}

# link_of near|far: the network interface that leads to the other place.
link_of() {
  if [[ -z $remote ]]; then
    echo lo
  elif [[ $1 == far ]]; then
    at far ip -oneline address show to "$remote_address" </dev/null | awk '{ print $2 }'
  else
    ip -oneline route get "$remote_address" | sed -E 's/.* dev ([^ ]+).*/\1/'
  fi
}

# start_server NAME near|far one|two COMMAND...
#
# One that does not start is no error here: whatever asks for its port fails with its reason.
start_server() {
  local name=$1 place=$2 files=${scratch:?}/server-$1 input output line=''
  shift 2
  rm -f "$files".*
  mkfifo "$files.in" "$files.out"
  {
    # Another server's input would not end while this one held it open.
    for input in "${server_input[@]}"; do exec {input}>&-; done
    at "$place" "${root:?}/scripts/lib/bench/serve" "$@"
  } <"$files.in" >"$files.out" 2>"$files.log" &
  server_process[$name]=$!
  exec {input}>"$files.in" {output}<"$files.out"
  server_input[$name]=$input server_output[$name]=$output
  read -r -t 150 -u "$output" line || true
  [[ $line != 'listening on '* ]] || echo "${line##*:}" >"$files.port"
}

port_of() {
  local files=$scratch/server-$1
  if [[ ! -f $files.port ]]; then
    echo "its server did not start: $(tail -n 1 "$files.log")" >&2
    return 1
  fi
  echo "$(<"$files.port")"
}

stop_server() {
  local input=${server_input[$1]} output=${server_output[$1]}
  (echo >&"$input") 2>/dev/null || true
  exec {input}>&-
  wait "${server_process[$1]}" || true
  exec {output}<&-
  unset "server_process[$1]" "server_input[$1]"
}

stop_servers() {
  local name
  for name in "${!server_process[@]}"; do stop_server "$name"; done
}
