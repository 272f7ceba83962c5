# Everything comes from the system: nothing is downloaded or vendored.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Boost 1.81 REQUIRED CONFIG)
find_package(OpenSSL 3 REQUIRED)
find_package(fmt REQUIRED CONFIG)
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  # Keeps fmt::format in <fmt/core.h>, which in older releases compiles much faster than the rest.
  add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)
endif()
find_package(spdlog REQUIRED CONFIG)
find_package(nlohmann_json 3.9 REQUIRED CONFIG)
find_path(RapidJSON_INCLUDE_DIR rapidjson/encodedstream.h REQUIRED)
find_package(cxxopts REQUIRED CONFIG)
pkg_check_modules(verbs REQUIRED IMPORTED_TARGET libibverbs librdmacm)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2)
