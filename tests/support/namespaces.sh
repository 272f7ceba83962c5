# shellcheck shell=bash

# enter_namespaces USER-OPTION ARGUMENT...
#
# Starts the calling script again with those arguments, as process 1 of a network of its own, and
# returns in that second run. All that it starts ends with it. Anyone but root gets there through
# a user namespace, whose ids unshare's USER-OPTION chooses.
enter_namespaces() {
  (($$ != 1)) || [[ -z ${RFAAS_TEST_NAMESPACES:-} ]] || return 0
  local unshare=(unshare --net --pid --mount-proc --kill-child)
  ((EUID == 0)) || unshare+=(--user "$1" --keep-caps)
  shift
  "${unshare[@]}" true || die "cannot make namespaces: allow user namespaces, or run this as root"
  RFAAS_TEST_NAMESPACES=yes exec setpriv --pdeathsig KILL "${unshare[@]}" "$0" "$@"
}
