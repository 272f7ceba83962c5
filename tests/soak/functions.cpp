// The soak's function, in both the checked and the classic form.

#include <thread>

#include <rfaas/function.hpp>

#include "tests/soak/board.hpp"
#include "tests/soak/payload.hpp"

namespace {

using namespace rfaas::soak;
using namespace std::chrono_literals;

std::size_t checked(base::Bytes in, base::MutableBytes out) {
  if (in.size() < sizeof(Order)) {
    if (in.size() <= out.size()) std::ranges::copy(in, out.begin());
    return in.size();
  }
  Order order;
  std::memcpy(&order, in.data(), sizeof order);
  if (!has_pattern(in.subspan(sizeof order), order.tag)) throw std::runtime_error("wrong input");
  if (!order.may_repeat) board().note_run(order.tag);

  if (order.act == Act::Throw) throw std::runtime_error("as ordered");
  if (order.act == Act::Abort) std::abort();
  if (order.act == Act::Exit) std::exit(3);
  if (order.result_size > out.size()) return order.result_size;
  for (int left = order.act == Act::Dawdle ? 30 : 0;; --left) {
    write_pattern(out.first(order.result_size), ~order.tag);
    if (left == 0) return order.result_size;
    std::this_thread::sleep_for(1ms);
  }
}

}  // namespace

RFAAS_EXPORT(checked);

extern "C" std::uint32_t classic(void* in, std::uint32_t size, void* out) {
  // It is not told the output's size, and takes it to be enough.
  return static_cast<std::uint32_t>(
      checked({static_cast<std::byte*>(in), size}, {static_cast<std::byte*>(out), UINT32_MAX}));
}
