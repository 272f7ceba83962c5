# Replays the corpus through every decoder. scripts/fuzz builds the same sources for libFuzzer.
include(sources.cmake)
rfaas_test(corpus_test QUICK
  SOURCES corpus_test.cpp ${harness_sources}
  LIBRARIES rfaas_cluster_link rfaas_executor_core rfaas_node rfaas_resource_manager test_support)
