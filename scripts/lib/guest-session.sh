# shellcheck shell=bash
# Process 1 of a guest that has its root: sets up Soft-RoCE, runs the command and powers off.
# The kernel's command line gives it `guest` (1 or 2) and `guests` (how many there are).
set -eu
job=/run/guest
me=${guest:?}
all=${guests:?}
unset guest guests
trap '/run/busybox poweroff -f' EXIT

# shellcheck source=/dev/null
source "$job/environment"
mapfile -d '' command <"$job/command"

ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
echo "guest$me" >/proc/sys/kernel/hostname
echo '+cpu +cpuset +memory +pids' >/sys/fs/cgroup/cgroup.subtree_control
ulimit -l unlimited

# The range is reserved for documentation, and the link leads to the other guest or nowhere.
export HOME=/tmp RFAAS_TEST_GUEST=$me RFAAS_TEST_RDMA_ADDRESS=198.51.100.$me
if ((all == 2)); then
  export RFAAS_TEST_PEER_ADDRESS=198.51.100.$((3 - me)) RFAAS_TEST_SHARED_FOLDER=$job/shared
fi
ip -batch - <<LINK
link set lo up
$( ((all == 2)) || echo link add eth0 type dummy)
address add $RFAAS_TEST_RDMA_ADDRESS/24 dev eth0
link set eth0 mtu 9000 up
LINK
rdma link add rxe0 type rxe netdev eth0

: >"$job/ready$me"
until [[ -e $job/ready1 && -e $job/ready$all ]]; do sleep 0.1; done

# Pipes, because a program that reopened /dev/stdout as a file would truncate it.
exec 3> >(cat >>"$job/stdout$me")
relays=($!)
exec 4> >(cat 3>&- >>"$job/stderr$me")
relays+=($!)
status=0
(cd "$(<"$job/start")" && exec "${command[@]}") </dev/null >&3 2>&4 3>&- 4>&- || status=$?
exec 3>&- 4>&-

# What the command left running may hold the pipes open, so the wait for the relays is bounded.
for _ in {1..40}; do
  kill -0 "${relays[0]}" 2>/dev/null || kill -0 "${relays[1]}" 2>/dev/null || break
  sleep 0.05
done
echo "$status" >"$job/status$me"
