# Everything comes from the system: nothing is downloaded or vendored.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Boost 1.81 REQUIRED CONFIG)
find_package(OpenSSL 3 REQUIRED)
find_package(fmt REQUIRED CONFIG)
find_package(spdlog REQUIRED CONFIG)
find_package(nlohmann_json 3.9 REQUIRED CONFIG)
find_package(cxxopts REQUIRED CONFIG)
pkg_check_modules(verbs REQUIRED IMPORTED_TARGET libibverbs librdmacm)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2)
