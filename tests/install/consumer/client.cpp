// A user's program. It needs libfunctions.so in its working folder, and takes a transport's name.

#include <algorithm>
#include <iostream>
#include <stdexcept>
#include <vector>

#include <rfaas/rfaas.hpp>

namespace {

void expect(bool condition, const char* what) {
  if (!condition) throw std::logic_error(what);
}

void call(rfaas::Transport transport) {
  const rfaas::Client client = rfaas::Client::local({.local_cores = 2});
  const rfaas::Lease lease =
      client.lease({.library = "libfunctions.so", .cores = 2, .transport = transport});
  const rfaas::Function echo = lease.function("echo");

  const rfaas::RdmaAllocator<double> allocator{client};
  std::vector<double, rfaas::RdmaAllocator<double>> in(1000, 1.5, allocator);
  std::vector<double, rfaas::RdmaAllocator<double>> out(1000, allocator);
  expect(echo.execute(in, out) == 8000 && out == in, "execute gave a wrong result");

  std::ranges::fill(in, 2.5);
  rfaas::Future pending = echo.async(in, out);
  expect(pending.get() == 8000 && out == in, "async gave a wrong result");

  // Both of the library's exceptions have to be recognised on this side of it.
  try {
    rdmalib::Buffer<double> small(client.pool(), 1);
    echo.execute(in, small);
    expect(false, "an output that is too small was accepted");
  } catch (const rfaas::Error& error) {
    expect(error.code() == rfaas::ErrorCode::OutputTooSmall, error.what());
  }
  try {
    const rdmalib::Buffer<char> large(rdmalib::MemoryPool({.limit = 4096}), 8192);
    expect(false, "a pool grew past its limit");
  } catch (const rdmalib::OutOfMemory&) {
    std::cout << "called over " << to_string(lease.transport()) << '\n';
  }
}

}  // namespace

int main(int count, char** arguments) {
  try {
    call(rfaas::parse_transport(count > 1 ? arguments[1] : "auto"));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
