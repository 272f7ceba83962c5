# The libFuzzer program, a project of its own because it needs Clang. Only the decoders are compiled
# again, with coverage and sanitizers. All else comes from the archives of the build in RFAAS_BUILD.
cmake_minimum_required(VERSION 3.24)
project(rfaas_fuzzer LANGUAGES CXX)

set(root ${PROJECT_SOURCE_DIR}/../../..)
include(../sources.cmake)

set(decoder_sources
  common/control/frame.cpp common/control/ids.cpp common/control/key_file.cpp
  common/control/keyring.cpp common/control/message.cpp common/control/secret_file.cpp
  common/reports/cluster_reports.cpp
  common/settings/address.cpp common/settings/benchmark.cpp common/settings/device_database.cpp
  common/settings/executor_manager.cpp common/settings/executors_database.cpp
  common/settings/json.cpp common/settings/resource_manager.cpp common/settings/section.cpp
  common/settings/source_text.cpp common/settings/spelling.cpp common/settings/transports.cpp
  common/loader/elf.cpp common/loader/search.cpp executor/argument_list.cpp executor/request.cpp
  common/link/record_stream.cpp common/link/value_link.cpp executor/tasks/task_table.cpp
  rfaaslib/graph/planner.cpp rfaaslib/graph/planner_lifetimes.cpp
  rfaaslib/graph/planner_recovery.cpp rfaaslib/graph/planner_results.cpp rfaaslib/graph/task.cpp
  base/os/kernel_files.cpp base/text.cpp rdmalib/transport/fabric/side_channel.cpp
  rdmalib/transport/shm/layout.cpp rdmalib/transport/shm/remote_access.cpp
  rdmalib/transport/shm/shm_connection.cpp
  rdmalib/transport/socket/hello.cpp rdmalib/transport/tcp/frame.cpp
  rdmalib/transport/tcp/inbox.cpp rdmalib/transport/verbs/handshake.cpp
  rfaaslib/calls/call_errors.cpp rfaaslib/calls/lane.cpp rfaaslib/calls/layout.cpp
  rfaaslib/calls/payload.cpp
  server/executor_manager/cluster/journal.cpp server/executor_manager/executor_frames.cpp
  server/executor_manager/files/file_list.cpp
  server/executor_manager/machine.cpp
  server/executor_manager/output_log.cpp server/executor_manager/status_page.cpp
  server/resource_manager/http_api.cpp)
list(TRANSFORM decoder_sources PREPEND ${root}/)

add_executable(fuzzer main.cpp ${harness_sources} ${decoder_sources})
target_compile_features(fuzzer PRIVATE cxx_std_20)
target_compile_definitions(fuzzer PRIVATE _GLIBCXX_ASSERTIONS)
target_include_directories(fuzzer PRIVATE ${root}
  ${root}/base/include ${root}/common/include ${root}/rdmalib/include ${root}/rfaaslib/include)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_options(fuzzer PRIVATE ${sanitizers} -O1 -gline-tables-only)
# The archives hold the decoders too, in batches with what is needed of them. The first one wins.
target_link_options(fuzzer PRIVATE ${sanitizers} LINKER:--allow-multiple-definition)

file(GLOB_RECURSE archives ${RFAAS_BUILD}/librdmalib*.a ${RFAAS_BUILD}/librfaas*.a
                           ${RFAAS_BUILD}/libtest_*.a)
target_link_libraries(fuzzer PRIVATE "$<LINK_GROUP:RESCAN,${archives}>"
  crypto fmt hwloc ibverbs rdmacm spdlog sqlite3 ssl)
