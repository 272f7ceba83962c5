# shellcheck shell=bash
# Makes what scripts/guest boots, out of the distribution's own kernel and BusyBox packages.
# shellcheck source=scripts/lib/unpack.sh
source "${BASH_SOURCE[0]%/*}/unpack.sh"

guest_modules=(virtio_pci 9pnet_virtio 9p virtio_net dummy veth rdma_rxe rdma_ucm)

# Soft-RoCE asks for this one at run time, on the kernels that still have it.
guest_optional_module=crc32_generic

# kernel_packages APT-OPTION...
#
# Debian keeps the modules with the image. Ubuntu has them in one or two packages beside it.
kernel_packages() {
  local meta
  for meta in linux-image-amd64 linux-image-generic; do
    apt-cache "$@" depends --important --recurse "$meta" 2>/dev/null |
      grep -E '^linux-(image|binary|modules|modules-extra)-[0-9]' | grep -v -- -unsigned && return
  done
  return 1
}

guest_packages() { kernel_packages "$@" && echo busybox-static; }

# copy_modules TREE FOLDER: uncompressed, and numbered in the order in which they must be loaded.
copy_modules() {
  local tree=$1 folder=$2 kernels version needed file count=100
  kernels=("$tree"/lib/modules/*)
  version=${kernels[0]##*/}
  depmod --basedir "$tree" "$version"
  local resolve=(modprobe --config /dev/null --dirname "$tree" --set-version "$version" --show-depends)
  needed=$(
    "${resolve[@]}" --quiet "$guest_optional_module" || true
    "${resolve[@]}" --all "${guest_modules[@]}"
  )
  while read -r file; do
    case $file in
      *.xz) xz -dc "$file" ;;
      *.zst) zstd -qdc "$file" ;;
      *) cat "$file" ;;
    esac >"$folder/$((count++)).ko"
  done < <(awk '$1 == "insmod" && !seen[$2]++ { print $2 }' <<<"$needed")
}

# make_image FOLDER SCRATCH: leaves `kernel` and `initrd` in the folder.
make_image() {
  local image=$1 scratch=$2 kernels
  say "making the guest's image in $image"
  mkdir -p "$scratch"/initrd/{modules,host}
  unpack_packages "$scratch" guest_packages
  copy_modules "$scratch/tree" "$scratch/initrd/modules"
  cp "$scratch/tree/bin/busybox" "$scratch/initrd/"
  install -m 755 "${BASH_SOURCE[0]%/*}/guest-init.sh" "$scratch/initrd/init"
  (cd "$scratch/initrd" && find . | cpio --create --format=newc --quiet) >"$scratch/initrd.cpio"
  kernels=("$scratch"/tree/boot/vmlinuz-*)
  cp "${kernels[0]}" "$image/kernel"
  cp "$scratch/initrd.cpio" "$image/initrd"
  rm -rf "$scratch"
}

# ensure_image FOLDER SCRATCH: makes it again whenever its recipe has changed.
ensure_image() (
  image=$1
  recipe=$(cat "${BASH_SOURCE[0]}" "${BASH_SOURCE[0]%/*}/guest-init.sh" | sha256sum)
  mkdir -p "$image"
  exec 8>"$image/lock"
  flock 8
  [[ ! -f $image/recipe || $(<"$image/recipe") != "$recipe" ]] || exit 0
  has_apt || die "the guest's kernel comes from apt, so it needs Debian or Ubuntu"
  rm -f "$image/recipe"
  make_image "$@"
  echo "$recipe" >"$image/recipe"
)
