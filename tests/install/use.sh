#!/usr/bin/env bash
# The user's half of install_test.sh. It sees neither the checkout nor the build folder.
set -euxo pipefail
((EUID != 0))

installed() {
  local prefix=$1 libdir=$2 flags program transport
  shift 2

  cmake -S consumer -B with-cmake -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
  cmake --build with-cmake
  [[ $(cd with-cmake && ./client) == 'called over shm' ]]
  for transport in "$@"; do
    [[ $(cd with-cmake && ./client "$transport") == "called over $transport" ]]
  done

  # pkg-config escapes the spaces in a path, and read without -r undoes that.
  export PKG_CONFIG_PATH=$prefix/$libdir/pkgconfig
  # shellcheck disable=SC2162
  read -a flags < <(pkg-config --cflags rfaas-function)
  cc -shared -fPIC consumer/functions.c "${flags[@]}" -o libfunctions.so
  # shellcheck disable=SC2162
  read -a flags < <(pkg-config --cflags --libs rfaas)
  c++ -std=c++20 -fvisibility=hidden consumer/client.cpp "${flags[@]}" -o client
  [[ $(LD_LIBRARY_PATH=$(realpath --relative-to=. "$prefix/$libdir") ./client) == 'called over shm' ]]

  cc -std=c99 -pedantic -Wall -Wextra -Werror clients/squares.c "${flags[@]}" -o squares
  cmake -S clients -B without-cxx -G Ninja -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_Fortran_FLAGS=-std=f2018
  cmake --build without-cxx
  for program in without-cxx/squares_{c,fortran}; do
    [[ $("$program" "$prefix/libexec/rfaas/libfunctions.so") == 'The squares add up to 333833500' ]]
    [[ $("$program" nowhere.so 2>&1) == *'cannot read'*nowhere.so* ]]
  done

  for program in "$prefix"/bin/*; do
    [[ $("$program" --version) == *" $(pkg-config --modversion rfaas)" ]]
  done
  mkdir links
  ln -s "$prefix"/bin/* links
  links/rfaas doctor
  links/warm_benchmarker --repetitions 10 --json | grep '"checked": *true'
  [[ $(printf desserts | links/rfaas run "$prefix/libexec/rfaas/libfunctions.so" reverse) == stressed ]]
}

# Unoptimised, with each target in one piece and no libfabric, because that compiles fastest.
fetched() {
  cmake -S consumer -B fetched -G Ninja -DRFAAS_URL="$1" -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 -DRFAAS_FABRIC=OFF
  cmake --build fetched --parallel "$(nproc)"
  [[ $(cd fetched && ./client) == 'called over shm' ]]
  [[ $(ls fetched/_deps/rfaas-build/bin) == executor_manager ]]
}

"$@"
