// Programs have these sizes compiled in. Once a release is out, changing one needs a new soname.

#include <rfaas/client.h>
#include <rfaas/function.h>
#include <rfaas/rfaas.hpp>

#if defined(__GLIBCXX__) && defined(__LP64__)

static_assert(sizeof(rdmalib::Buffer<int>) == 56);
static_assert(sizeof(rdmalib::MemoryPool) == 24);
static_assert(sizeof(rdmalib::OutOfMemory) == 24);
static_assert(sizeof(rdmalib::Pin) == 8);
static_assert(sizeof(rdmalib::PoolOptions) == 32);
static_assert(sizeof(rdmalib::PoolStatistics) == 48);

static_assert(sizeof(rfaas::CallOptions) == 32);
static_assert(sizeof(rfaas::Client) == 16);
static_assert(sizeof(rfaas::ClientOptions) == 240);
static_assert(sizeof(rfaas::Error) == 32);
static_assert(sizeof(rfaas::Function) == 24);
static_assert(sizeof(rfaas::Future) == 8);
static_assert(sizeof(rfaas::Input) == 48);
static_assert(sizeof(rfaas::Lease) == 16);
static_assert(sizeof(rfaas::LeaseOptions) == 272);
static_assert(sizeof(rfaas::RdmaInfo) == 32);
static_assert(sizeof(rfaas::StartupTimes) == 32);
static_assert(sizeof(rfaas::Usage) == 48);

// These carry their size, and have no padding for a later member to fall into.
static_assert(sizeof(rfaas_call_options) == 40);
static_assert(sizeof(rfaas_client_options) == 88);
static_assert(sizeof(rfaas_lease_options) == 144);

// Function libraries have no soname to tell: these grow only with RFAAS_FUNCTION_VERSION.
static_assert(sizeof(rfaas_call) == 96);
static_assert(sizeof(rfaas_function) == 32);
static_assert(sizeof(rfaas_state) == 16);

#endif
