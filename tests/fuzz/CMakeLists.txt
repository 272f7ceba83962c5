# rfaas_fuzzer(NAME LIBRARIES ...)
#
# Builds NAME.cpp into fuzz_NAME, and replays corpus/NAME through it as a test. To fuzz:
#
#   cmake -B build-fuzz -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_C_COMPILER=clang-19 \
#       -DRFAAS_SANITIZE=fuzzer-no-link,address,undefined
#   cmake --build build-fuzz --target fuzz_NAME
#   build-fuzz/tests/fuzz_NAME -max_total_time=300 "$(mktemp -d)" tests/fuzz/corpus/NAME
add_library(fuzz_replay OBJECT replay.cpp)

function(rfaas_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES")
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE ${arg_LIBRARIES})
  if(RFAAS_SANITIZE MATCHES "fuzzer")
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(fuzz_${name} PRIVATE fuzz_replay)
  endif()
  file(GLOB corpus CONFIGURE_DEPENDS corpus/${name}/*)
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${corpus})
endfunction()

rfaas_fuzzer(control_frames LIBRARIES rfaas_control)
rfaas_fuzzer(executor_bytes LIBRARIES rfaas_node)
rfaas_fuzzer(key_files LIBRARIES rfaas_control test_support)
rfaas_fuzzer(verbs_handshake LIBRARIES rdmalib_verbs)
