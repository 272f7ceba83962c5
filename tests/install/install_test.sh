#!/usr/bin/env bash
# Gets rFaaS in each way that a user can, and uses it from outside.
#
#   tests/install/install_test.sh symbols|moved|deb|fetch_content BUILD-FOLDER LIBDIR
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/../../scripts/lib/common.sh"

(($# == 3)) || show_help
build=$2 libdir=$3
here=$root/tests/install
home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT

use() {
  cp -r "$here/consumer" "$here/use.sh" "$root/examples/clients" "$home"
  "$root/tests/support/as-outsider" "$build" "$home" bash use.sh "$@"
}

use_installed() {
  local transports=(shm tcp)
  [[ ! -e $build/libexec/rfaas/fabric.so ]] || transports+=(fabric)
  use installed "$1" "$libdir" "${transports[@]}"
}

test_symbols() {
  nm --dynamic --defined-only --demangle "$build/$libdir/librfaas.so" | cut -d' ' -f3- |
    sed 's/@@RFAAS_.*//' | LC_ALL=C sort -u | diff "$here/symbols.txt" - ||
    die "the exports differ from symbols.txt: list what is new, and remove nothing that was released"
}

test_moved() {
  cmake --install "$build" --prefix "$home/first" >/dev/null
  mv "$home/first" "$home/moved here"
  if grep -rlF -e "$build/" -e "$home/first" "$home/moved here"/{bin,lib*,include}; then
    die "those files name the build folder or the first prefix"
  fi
  use_installed "$home/moved here"
}

names_in() { tr , '\n' <<<"$1" | awk 'NF { print $1 }'; }

# Each library that the package's files load must come from a package that it depends on.
check_dependencies() {
  local deb=$1 files depends name owner
  files=$(mktemp -d -p "$home")
  dpkg-deb --extract "$deb" "$files"
  depends=$(dpkg-deb --field "$deb" Depends)
  for name in $(find "$files" -type f -exec objdump -p {} + 2>/dev/null |
    awk '$1 == "NEEDED" && $2 !~ /^librfaas/ { print $2 }' | sort -u); do
    owner=$(dpkg-query --search "*/$(gcc -print-multiarch)/$name" | sed -n '1s/:.*//p')
    grep -qxFf <(names_in "$depends") <(names_in "$owner,$(dpkg-query -Wf '${Provides},' "$owner")") ||
      die "${deb##*/} loads $name, but lacks $owner in: $depends"
  done
}

test_deb() {
  local deb report
  cpack --config "$build/CPackConfig.cmake" -B "$home/packages"
  for deb in "$home"/packages/*.deb; do
    check_dependencies "$deb"
    dpkg-deb --extract "$deb" "$home/system"
  done
  [[ $(dpkg-deb --field "$home"/packages/rfaas_*.deb Depends) != *fabric* ]] ||
    die "the main package depends on libfabric"
  dpkg-deb --info "$home"/packages/rfaas_*.deb postinst | grep systemd-sysusers
  apt-get --simulate --quiet=2 --no-install-recommends install "$home"/packages/*.deb

  # A misspelt key is only a warning to systemd, so any output is a failure.
  report=$(systemd-analyze verify --root="$home/system" --recursive-errors=no --man=no \
    rfaas-executor-manager.service rfaas-resource-manager.service 2>&1) || die "$report"
  [[ -z $report ]] || die "$report"
  systemd-sysusers --dry-run --root="$home/system" rfaas.conf 2>&1 | grep "Creating user 'rfaas'"

  use_installed "$home/system/usr"
}

# The repository holds the files as they are now, committed or not.
test_fetch_content() {
  local git=(git --git-dir="$home/rfaas.git" --work-tree="$root" -C "$root")
  git init --quiet --bare --initial-branch=main "$home/rfaas.git"
  "${git[@]}" add --all
  "${git[@]}" -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false \
    commit --quiet --no-verify --message snapshot
  use fetched "file://$home/rfaas.git"
}

"test_$1"
