#include "tests/soak/graph_functions.hpp"

#include <thread>

#include <rfaas/function.hpp>

#include "tests/soak/board.hpp"

namespace rfaas::soak {
namespace {

void obey(const TaskOrder& order) {
  if (order.retries == 0) board().note_run(order.tag);
  if (order.nap_us != 0) std::this_thread::sleep_for(std::chrono::microseconds(order.nap_us));
  if (order.act == TaskAct::Abort) std::abort();
  if (order.act == TaskAct::Throw) throw std::runtime_error(std::to_string(order.tag));
}

}  // namespace

Numbers blend(TaskOrder order, std::span<const std::uint64_t> left, const Numbers& right) {
  obey(order);
  return unfold(fold(fold(order.tag, left), right), order.size);
}

Numbers join(TaskOrder order, const std::vector<Numbers>& parts) {
  obey(order);
  std::uint64_t sum = order.tag;
  for (const Numbers& part : parts) sum = fold(sum, part);
  return unfold(sum, order.size);
}

std::uint64_t digest(TaskOrder order, std::span<const std::uint64_t> numbers) {
  obey(order);
  return fold(order.tag, numbers);
}

RFAAS_EXPORT(blend);
RFAAS_EXPORT(join);
RFAAS_EXPORT(digest);

}  // namespace rfaas::soak
