#!/busybox sh
# shellcheck shell=dash
# The guest's first process: builds a root out of the host's files, and moves into it.
set -e
/busybox mkdir -p /bin
/busybox --install -s /bin
export PATH=/bin

for module in /modules/*.ko; do insmod "$module"; done

# attach TAG PATH OPTIONS
attach() {
  mkdir -p "/host$2"
  mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,$3" "$1" "/host$2"
}

# fresh TYPE PATH
fresh() {
  mkdir -p "/host$2"
  mount -t "$1" "$1" "/host$2"
}

attach host / ro,cache=loose
fresh proc /proc
fresh sysfs /sys
fresh cgroup2 /sys/fs/cgroup
fresh devtmpfs /dev
fresh devpts /dev/pts
fresh tmpfs /dev/shm
fresh tmpfs /run
fresh tmpfs /tmp

# Uncached, so that the host and the other guest see each write at once.
attach job /run/guest rw

# These come after /tmp, since they may lie inside it. Do not use cache=loose for them: it is no
# quicker, and tests with large buffers have hung with it.
count=0
while IFS= read -r folder; do
  attach "folder$count" "$folder" rw,cache=mmap
  count=$((count + 1))
done </host/run/guest/folders

cp /busybox /host/run/busybox
exec switch_root /host /bin/bash /run/guest/session.sh
