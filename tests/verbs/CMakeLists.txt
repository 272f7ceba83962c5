rfaas_test(verbs_test
  SOURCES card_tables.cpp host_test.cpp ledger.cpp lifetime_test.cpp limits_test.cpp paths_test.cpp
          strict_card.cpp strict_card_test.cpp
  LIBRARIES transport_conformance PkgConfig::verbs)

# As RDMA would add it, less one case that takes an emulated device a quarter of a minute for each
# profile. transport_test runs that on verbs, and another case moves 16 MiB here.
add_test(NAME verbs_test.verbs
  COMMAND ${in_shards} 2 $<TARGET_FILE:verbs_test> --gtest_filter=*Verbs*-*64MiB*)
set_tests_properties(verbs_test.verbs PROPERTIES LABELS rdma TIMEOUT 900)

# strict_card.cpp stands between this one program and these functions.
foreach(function IN ITEMS epoll_ctl
    ibv_ack_async_event ibv_ack_cq_events ibv_alloc_pd ibv_create_cq ibv_dealloc_pd ibv_dereg_mr
    ibv_destroy_cq ibv_fork_init ibv_get_async_event ibv_get_cq_event ibv_is_fork_initialized
    ibv_create_qp ibv_destroy_qp ibv_modify_qp ibv_open_device ibv_query_pkey
    ibv_query_device ibv_reg_mr_iova2 rdma_accept rdma_ack_cm_event rdma_connect rdma_create_qp
    rdma_destroy_id rdma_destroy_qp rdma_disconnect rdma_get_cm_event)
  target_link_options(verbs_test PRIVATE LINKER:--wrap=${function})
endforeach()
