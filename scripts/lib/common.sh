# shellcheck shell=bash
# What every script starts with.

set -euo pipefail
shopt -s inherit_errexit nullglob

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
export PATH=$PATH:/usr/sbin:/sbin
unset RFAAS_RESOURCE_MANAGER # Tests and benchmarks use no cluster but their own.
# shellcheck disable=SC2034 # scripts/lib/make-venv makes it.
venv=$root/.cache/venv

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
  say "$@"
  exit 1
}

# The comment at the top of the script is its manual.
show_help() {
  sed -n '2,/^[^#]/s/^# \?//p' "$0"
  exit 0
}

wrong_usage() {
  say "$* (see --help)"
  exit 2
}

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

# The first IPv4 address on an active RDMA port. RoCE names its link among the port's GIDs, while
# InfiniBand and iWARP have theirs under the card.
rdma_address() {
  local port link
  for port in /sys/class/infiniband/*/ports/*; do
    [[ $(<"$port/state") == *ACTIVE* ]] || continue
    for link in $(cat "$port/gid_attrs/ndevs/0" || ls "$port/../../device/net"); do
      ip -4 -oneline address show dev "$link" up
    done 2>/dev/null
  done | awk 'NR == 1 { sub("/.*", "", $4); print $4 }'
}

build_folder() {
  if [[ $1 == release ]]; then echo "$root/build"; else echo "$root/build-$1"; fi
}

# configure PRESET with-tests|as-it-is [CMAKE-ARGUMENT...]
#
# A folder that is configured already keeps its settings. A new one takes warnings as errors only
# in CI, so that a newer compiler's warnings stop no user.
configure() {
  local folder arguments=()
  folder=$(build_folder "$1")
  if [[ -f $folder/build.ninja || -f $folder/Makefile ]]; then
    arguments=(-B "$folder")
  else
    arguments=(--preset "$1" -DRFAAS_WARNINGS_AS_ERRORS=OFF -DRFAAS_BUILD_TESTS=OFF)
  fi
  [[ -z ${CI:-} ]] || arguments+=(-DRFAAS_WARNINGS_AS_ERRORS=ON)
  [[ $2 != with-tests ]] || arguments+=(-DRFAAS_BUILD_TESTS=ON)
  cmake -S "$root" "${arguments[@]}" "${@:3}" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON --log-level=NOTICE >&2
}

# Arguments for `configure` that add the Python package, for the interpreter of the virtual environment.
# shellcheck disable=SC2034
with_python=(-DRFAAS_PYTHON=ON "-DPython_EXECUTABLE=$venv/bin/python3")

# build PRESET [TARGET...]
build() {
  local preset=$1
  shift
  cmake --build "$(build_folder "$preset")" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
    ${1:+--target} "$@" >&2
}
