// Stands in for rdma-core's two libraries, and loads them at their first use. What is linked with
// this starts on a machine that lacks them, and finds no card there. A function that is missing
// here would bring the dependency back, which the test python.native notices.

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <cerrno>
#include <string_view>
#include <tuple>
#include <type_traits>

namespace {

void* find_in_rdma_core(const char* name) {
  static void* const verbs = ::dlopen("libibverbs.so.1", RTLD_NOW | RTLD_LOCAL);
  static void* const connections = ::dlopen("librdmacm.so.1", RTLD_NOW | RTLD_LOCAL);
  void* const library = std::string_view(name).starts_with("rdma_") ? connections : verbs;
  return library != nullptr ? ::dlsym(library, name) : nullptr;
}

template <class Function>
struct LazyFunction;

template <class Returned, class... Parameters>
struct LazyFunction<Returned(Parameters...)> {
  using Result = Returned;
  template <std::size_t Place>
  using Parameter = std::tuple_element_t<Place, std::tuple<Parameters...>>;

  static Result call(void* function, Parameters... arguments) {
    if (function != nullptr)
      return reinterpret_cast<Result (*)(Parameters...)>(function)(arguments...);
    errno = ENOSYS;
    if constexpr (std::is_same_v<Result, int>) return -1;
    return Result();
  }
};

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses)
#define RFAAS_PARAMETERS_0(Of)
#define RFAAS_PARAMETERS_1(Of) Of::Parameter<0> a
#define RFAAS_PARAMETERS_2(Of) RFAAS_PARAMETERS_1(Of), Of::Parameter<1> b
#define RFAAS_PARAMETERS_3(Of) RFAAS_PARAMETERS_2(Of), Of::Parameter<2> c
#define RFAAS_PARAMETERS_4(Of) RFAAS_PARAMETERS_3(Of), Of::Parameter<3> d
#define RFAAS_PARAMETERS_5(Of) RFAAS_PARAMETERS_4(Of), Of::Parameter<4> e
#define RFAAS_PARAMETERS_6(Of) RFAAS_PARAMETERS_5(Of), Of::Parameter<5> f
#define RFAAS_ARGUMENTS_0
#define RFAAS_ARGUMENTS_1 , a
#define RFAAS_ARGUMENTS_2 , a, b
#define RFAAS_ARGUMENTS_3 , a, b, c
#define RFAAS_ARGUMENTS_4 , a, b, c, d
#define RFAAS_ARGUMENTS_5 , a, b, c, d, e
#define RFAAS_ARGUMENTS_6 , a, b, c, d, e, f

// The name is in parentheses because the header has a macro of the same name for some.
#define RFAAS_LATE(name, count)                                                  \
  extern "C" auto(name)(RFAAS_PARAMETERS_##count(LazyFunction<decltype(name)>))  \
      ->LazyFunction<decltype(name)>::Result {                                   \
    static void* const function = find_in_rdma_core(#name);                      \
    return LazyFunction<decltype(name)>::call(function RFAAS_ARGUMENTS_##count); \
  }

RFAAS_LATE(_ibv_query_gid_ex, 6)
RFAAS_LATE(ibv_ack_async_event, 1)
RFAAS_LATE(ibv_ack_cq_events, 2)
RFAAS_LATE(ibv_alloc_pd, 1)
RFAAS_LATE(ibv_create_comp_channel, 1)
RFAAS_LATE(ibv_create_cq, 5)
RFAAS_LATE(ibv_create_qp, 2)
RFAAS_LATE(ibv_dealloc_pd, 1)
RFAAS_LATE(ibv_dereg_mr, 1)
RFAAS_LATE(ibv_destroy_comp_channel, 1)
RFAAS_LATE(ibv_destroy_cq, 1)
RFAAS_LATE(ibv_destroy_qp, 1)
RFAAS_LATE(ibv_event_type_str, 1)
RFAAS_LATE(ibv_fork_init, 0)
RFAAS_LATE(ibv_free_device_list, 1)
RFAAS_LATE(ibv_get_async_event, 2)
RFAAS_LATE(ibv_get_cq_event, 3)
RFAAS_LATE(ibv_get_device_list, 1)
RFAAS_LATE(ibv_get_device_name, 1)
RFAAS_LATE(ibv_is_fork_initialized, 0)
RFAAS_LATE(ibv_modify_qp, 3)
RFAAS_LATE(ibv_open_device, 1)
RFAAS_LATE(ibv_query_device, 2)
RFAAS_LATE(ibv_query_gid, 4)
RFAAS_LATE(ibv_query_pkey, 4)
RFAAS_LATE(ibv_query_port, 3)
RFAAS_LATE(ibv_reg_mr_iova2, 5)
RFAAS_LATE(ibv_wc_status_str, 1)
RFAAS_LATE(rdma_accept, 2)
RFAAS_LATE(rdma_ack_cm_event, 1)
RFAAS_LATE(rdma_bind_addr, 2)
RFAAS_LATE(rdma_connect, 2)
RFAAS_LATE(rdma_create_event_channel, 0)
RFAAS_LATE(rdma_create_id, 4)
RFAAS_LATE(rdma_create_qp, 3)
RFAAS_LATE(rdma_destroy_event_channel, 1)
RFAAS_LATE(rdma_destroy_id, 1)
RFAAS_LATE(rdma_destroy_qp, 1)
RFAAS_LATE(rdma_disconnect, 1)
RFAAS_LATE(rdma_event_str, 1)
RFAAS_LATE(rdma_free_devices, 1)
RFAAS_LATE(rdma_get_cm_event, 2)
RFAAS_LATE(rdma_get_devices, 1)
RFAAS_LATE(rdma_get_src_port, 1)
RFAAS_LATE(rdma_init_qp_attr, 3)
RFAAS_LATE(rdma_listen, 2)
RFAAS_LATE(rdma_migrate_id, 2)
RFAAS_LATE(rdma_notify, 2)
RFAAS_LATE(rdma_reject, 3)
RFAAS_LATE(rdma_resolve_addr, 4)
RFAAS_LATE(rdma_resolve_route, 2)
RFAAS_LATE(rdma_set_option, 5)
// NOLINTEND(readability-inconsistent-declaration-parameter-name, bugprone-macro-parentheses)
