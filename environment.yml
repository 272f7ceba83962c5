# All that a build needs, for those who have no root. docs/install.md has the commands.
name: rfaas
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gcc_linux-64 >=12
  - gxx_linux-64 >=12
  - sysroot_linux-64 =2.28  # The oldest glibc that the programs are to run on.
  - cmake >=3.22
  - ninja
  - pkg-config
  - cxxopts
  - elfutils
  - fmt
  - libboost-devel >=1.81
  - libhwloc >=2
  - libsqlite
  - libxml2-devel  # hwloc.pc requires it.
  - nlohmann_json
  - openssl >=3
  - rapidjson
  - rdma-core
  - spdlog >=1.11  # Version 1.10 brings a second copy of fmt.
