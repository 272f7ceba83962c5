// The C API's clients, leases and futures, each of which holds its C++ counterpart.

#include <map>
#include <mutex>

#include "rfaas/ref.hpp"
#include "rfaaslib/c/options.hpp"
#include "rfaaslib/c/status.hpp"

struct rfaas_client {
  rfaas::Client client;
  /// What rfaas_allocate has handed out, with the sizes. The pool itself trusts its callers.
  std::mutex mutex{};
  std::map<void*, std::size_t> blocks{};
};

struct rfaas_lease {
  rfaas::Lease lease;
};

struct rfaas_future {
  rfaas::Future future;
};

namespace rfaas::c {
namespace {

/// The room for the handle comes first, so that nothing is under way if there is none.
template <class Handle, class Make>
rfaas_status create(Handle** result, const char* parameter, Make make) {
  return status_of([&] {
    required(result, parameter) = nullptr;
    *result = new Handle{make()};
  });
}

template <class Wait>
rfaas_status report_output(std::size_t* output_size, Wait wait) {
  std::size_t size = 0;
  const rfaas_status status = status_of([&] {
    try {
      size = wait();
    } catch (const Error& error) {
      size = error.size_needed();
      throw;
    }
  });
  if (output_size != nullptr) *output_size = size;
  return status;
}

template <class Byte, class Void>
std::span<Byte> bytes_at(Void* data, std::size_t size, const char* parameter) {
  if (data == nullptr && size != 0) throw_null(parameter);
  return {static_cast<Byte*>(data), size};
}

Function find_function(rfaas_lease* lease, const char* function) {
  const Lease& held = required(lease, "lease").lease;
  return held.function(&required(function, "function"));
}

}  // namespace
}  // namespace rfaas::c

namespace c = rfaas::c;

rfaas_status rfaas_client_create(const rfaas_client_options* options, rfaas_client** client) {
  return c::create(client, "client", [&] { return c::make_client(options); });
}

void rfaas_client_destroy(rfaas_client* client) { delete client; }

rfaas_status rfaas_allocate(rfaas_client* client, size_t size, void** memory) {
  return c::status_of([&] {
    c::required(memory, "memory") = nullptr;
    void* block = c::required(client, "client").client.pool().allocate(size);
    const std::scoped_lock lock(client->mutex);
    client->blocks.emplace(block, size);
    *memory = block;
  });
}

rfaas_status rfaas_deallocate(rfaas_client* client, void* memory, size_t size) {
  return c::status_of([&] {
    const std::scoped_lock lock(c::required(client, "client").mutex);
    if (memory == nullptr) return;
    const auto block = client->blocks.find(memory);
    if (block == client->blocks.end() || block->second != size) {
      throw rfaas::Error(rfaas::ErrorCode::InvalidArgument,
                         "memory and size must be those of a block from rfaas_allocate that has "
                         "not been given back");
    }
    client->blocks.erase(block);
    client->client.pool().deallocate(memory, size);
  });
}

rfaas_status rfaas_lease_create(rfaas_client* client, const rfaas_lease_options* options,
                                rfaas_lease** lease) {
  return c::create(lease, "lease", [&] {
    return c::required(client, "client").client.lease(c::lease_options(options));
  });
}

void rfaas_lease_destroy(rfaas_lease* lease) { delete lease; }

rfaas_status rfaas_lease_workers(rfaas_lease* lease, unsigned* workers) {
  return c::status_of(
      [&] { c::required(workers, "workers") = c::required(lease, "lease").lease.workers(); });
}

rfaas_status rfaas_lease_resize(rfaas_lease* lease, unsigned cores) {
  return c::status_of([&] { c::required(lease, "lease").lease.resize(cores); });
}

rfaas_status rfaas_execute(rfaas_lease* lease, const char* function, const void* input,
                           size_t input_size, void* output, size_t output_capacity,
                           const rfaas_call_options* options, size_t* output_size) {
  return c::report_output(output_size, [&] {
    return c::find_function(lease, function)
        .execute(c::bytes_at<const std::byte>(input, input_size, "input"),
                 c::bytes_at<std::byte>(output, output_capacity, "output"),
                 c::call_options(options));
  });
}

rfaas_status rfaas_async(rfaas_lease* lease, const char* function, const void* input,
                         size_t input_size, void* output, size_t output_capacity,
                         const rfaas_call_options* options, rfaas_future** future) {
  return c::create(future, "future", [&] {
    return c::find_function(lease, function)
        .async(c::bytes_at<const std::byte>(input, input_size, "input"),
               c::bytes_at<std::byte>(output, output_capacity, "output"), c::call_options(options));
  });
}

rfaas_status rfaas_future_get(rfaas_future* future, size_t* output_size) {
  return c::report_output(output_size, [&] { return c::required(future, "future").future.get(); });
}

rfaas_status rfaas_future_wait(rfaas_future* future, double timeout, int* ended) {
  return c::status_of([&] {
    c::required(ended, "ended") = 0;
    *ended = c::required(future, "future").future.wait_for(c::seconds(timeout, "timeout")) ? 1 : 0;
  });
}

rfaas_status rfaas_wait_any(rfaas_future* const* futures, size_t count, size_t* place) {
  return c::status_of([&] {
    c::required(place, "place") = 0;
    std::vector<std::reference_wrapper<rfaas::Future>> calls;
    for (rfaas_future* future : std::span(&c::required(futures, "futures"), count)) {
      calls.emplace_back(c::required(future, "each future").future);
    }
    *place = rfaas::wait_any(calls);
  });
}

rfaas_status rfaas_future_cancel(rfaas_future* future) {
  return c::status_of([&] { c::required(future, "future").future.cancel(); });
}

void rfaas_future_destroy(rfaas_future* future) { delete future; }
