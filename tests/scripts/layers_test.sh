#!/usr/bin/env bash
# The build's check of includes takes those that point down, and names any other.
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../../scripts/lib/common.sh"
tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT

add() { mkdir -p "$tree/${1%/*}" && echo "$2" >"$tree/$1"; }
check() { cmake "-DROOT=$tree" -P "$root/cmake/CheckLayers.cmake" 2>&1; }

add base/include/rdmalib/api.hpp ''
add rdmalib/include/rdmalib/pin.hpp '#include "rdmalib/api.hpp"'
add common/include/rfaas/error.hpp '#include "rdmalib/api.hpp"'
add rfaaslib/include/rfaas/lease.hpp '#include "rfaas/error.hpp"'
add base/text.cpp '#include "rdmalib/api.hpp"'
add executor/worker.cpp '#include "common/wire/call.hpp"'
add cli/run.cpp '#include <rfaas/lease.hpp>'
check

while read -r file header; do
  add "$file" "#include $header"
  if output=$(check); then die "$file may include $header"; fi
  [[ $output == *"$file"* ]] || die "the error does not name $file: $output"
  rm "$tree/$file"
done <<'END'
base/os/up.hpp "rdmalib/pin.hpp"
base/os/up.hpp "rdmalib/transport/kind.hpp"
rdmalib/up.cpp "rfaas/error.hpp"
common/wire/up.hpp <rfaas/lease.hpp>
executor/beside.cpp "rfaaslib/log.hpp"
executor/beside.cpp "../rfaaslib/log.hpp"
server/resource_manager/beside.cpp "server/executor_manager/node.hpp"
rfaaslib/up.c "tests/support/folder.hpp"
END
