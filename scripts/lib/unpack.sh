# shellcheck shell=bash
# Gets the files of packages without installing them: that needs no root, starts no service, and
# leaves the boot loader alone.

# download_packages LISTER APT-OPTION...
download_packages() {
  local packages
  mapfile -t packages < <("$@")
  ((${#packages[@]})) && apt-get "${@:2}" -qq -o APT::Sandbox::User="$(id -un)" download "${packages[@]}"
}

# unpack_packages FOLDER LISTER [APT-OPTION...]
#
# LISTER is a function that takes apt's options and prints the packages' names. Their files go to
# FOLDER/tree.
unpack_packages() (
  cd "$1" || exit
  if ! download_packages "${@:2}" 2>/dev/null; then
    # The system's lists are absent or stale, and private ones can be fetched without root.
    mkdir -p lists/partial cache
    own_lists=("${@:3}" -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache")
    apt-get "${own_lists[@]}" -qq -o APT::Sandbox::User="$(id -un)" update >&2 || true
    download_packages "$2" "${own_lists[@]}" || die "cannot download with apt: $("$2" | xargs)"
  fi
  mkdir -p tree/usr/{bin,lib}
  ln -s usr/bin usr/lib tree/
  for package in ./*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C tree
  done
)

# unpack_once TREE LISTER [APT-OPTION...]: the same into TREE itself, unless that is there already.
unpack_once() (
  mkdir -p "${1%/*}"
  exec 8>"$1.lock"
  flock 8
  [[ ! -d $1 ]] || exit 0
  rm -rf "$1.new"
  mkdir "$1.new"
  unpack_packages "$1.new" "${@:2}"
  mv "$1.new/tree" "$1"
  rm -rf "$1.new"
)
