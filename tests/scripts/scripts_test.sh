#!/usr/bin/env bash
# Runs copies of the scripts on a toy project, with stand-ins for apt, pip, sudo and the guest.
set -euo pipefail
scripts=$(cd "$(dirname "$0")/../../scripts" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

stand_in() {
  printf '#!/bin/sh\n%s\n' "$2" >"$1"
  chmod +x "$1"
}

# shellcheck disable=SC2016
enter_toy_project() {
  mkdir -p "$1/bin"
  cd "$1"
  cp -r "$scripts" "$scripts/../CMakePresets.json" .
  printf '%s\n' 'build old (>= 2) | other' 'build present (>= 1)' 'test present' 'lint absent' \
    'examples present' >scripts/packages.txt
  stand_in bin/dpkg-query 'case $* in *old | *present) echo installed 1.5 ;; *) exit 1 ;; esac'
  stand_in bin/dpkg '[ "$4" = 1 ]'
  stand_in bin/sudo 'exec "$@"'
  stand_in bin/apt-get 'echo "$*" >>apt.log; case $* in *update) touch lists ;; *) [ -e lists ] ;; esac'
  stand_in bin/python3 'mkdir -p "$4/bin" && cp bin/pip "$4/bin/python3"'
  stand_in bin/pip 'echo "$*" >>pip.log; [ ! -e offline ]'
  stand_in scripts/guest 'shift 2; echo boot >>guest.log; PLACE=guest exec "$@"'
  export PATH=$PWD/bin:$PATH PLACE=host
  unset RFAAS_TEST_RDMA_ADDRESS
}

# toy_tests NAME:LABEL:STATUS...: each leaves a file that says where it ran.
toy_tests() {
  local test name label status
  printf '%s\n' 'cmake_minimum_required(VERSION 3.22)' 'project(toy NONE)' 'enable_testing()'
  for test in "$@"; do
    IFS=: read -r name label status <<<"$test"
    echo "add_test(NAME $name COMMAND sh -c \"echo \$PLACE >>$PWD/$name; exit $status\")"
    echo "set_tests_properties($name PROPERTIES LABELS \"$label\")"
  done
} >CMakeLists.txt

exits_with() {
  local wanted=$1 status=0
  shift
  "$@" >output 2>&1 || status=$?
  cat output
  ((status == wanted))
}

test_nothing_is_installed_when_nothing_is_missing() {
  scripts/install-dependencies test
  [[ ! -e apt.log ]]
}

test_only_what_a_group_lacks_is_installed_once_the_lists_are_updated() {
  scripts/install-dependencies build
  [[ -e lists && $(tail -n 1 apt.log) == *'--no-remove old (>= 2) | other' ]]
}

test_listing_installs_nothing() {
  [[ $(scripts/install-dependencies --list) == $'old (>= 2) | other\nabsent' && ! -e apt.log ]]
}

test_an_unknown_group_is_wrong_usage() {
  exits_with 2 scripts/install-dependencies biuld
  grep -q biuld output
}

test_python_packages_are_installed_once_and_again_when_their_list_changes() {
  scripts/lib/make-venv
  scripts/lib/make-venv
  [[ $(wc -l <pip.log) == 1 ]]
  echo 'another==1' >>scripts/requirements.txt
  scripts/lib/make-venv
  [[ $(wc -l <pip.log) == 2 ]]
}

test_python_packages_that_failed_to_install_are_tried_again() {
  touch offline
  exits_with 1 scripts/lib/make-venv
  grep -q requirements.txt output
  rm offline
  scripts/lib/make-venv
  [[ $(wc -l <pip.log) == 2 ]]
}

test_with_a_device_only_guest_tests_go_to_the_guest() {
  toy_tests plain::0 verbs:rdma:0 numa:guest:0 'both:rdma;guest:0'
  RFAAS_TEST_RDMA_ADDRESS=127.0.0.1 scripts/test
  [[ $(cat plain verbs numa both guest.log | xargs) == 'host host guest guest boot' ]]
}

test_every_test_runs_once_and_the_guest_boots_once() {
  toy_tests plain::0 verbs:rdma:0 numa:guest:0
  scripts/test
  [[ $(cat plain verbs numa guest.log | wc -l) == 4 ]]
}

test_the_long_tests_run_only_when_asked_for_and_then_alone() {
  toy_tests plain::0 long:extended:0 'slow:extended;guest:0'
  scripts/test
  [[ -e plain && ! -e long && ! -e slow ]]
  rm plain
  scripts/test --extended
  [[ ! -e plain && $(cat long slow | xargs) == 'host guest' ]]
}

test_the_quick_tests_can_run_alone() {
  toy_tests fast:quick:0 plain::0 numa:guest:0
  scripts/test --quick
  [[ -e fast && ! -e plain && ! -e guest.log ]]
}

test_a_failure_on_the_host_fails_the_run_and_the_guest_still_runs() {
  toy_tests plain::1 numa:guest:0
  exits_with 1 scripts/test
  [[ $(<numa) == guest ]]
}

test_a_failure_in_the_guest_fails_the_run() {
  toy_tests plain::0 numa:guest:1
  exits_with 1 scripts/test
}

test_a_run_with_no_test_fails() {
  toy_tests plain::0
  exits_with 1 scripts/test -R no_such_name
  grep -q 'no test ran' output
}

# A case stops at its first failing command, which bash would not do inside a condition.
set +e
failures=0
for case in $(compgen -A function test_); do
  (
    set -e
    enter_toy_project "$scratch/$case"
    "$case"
  ) &>"$scratch/log"
  status=$?
  echo "$case: status $status"
  if ((status != 0)); then
    cat "$scratch/log"
    failures=$((failures + 1))
  fi
done
((failures == 0))
