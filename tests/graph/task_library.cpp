#include "tests/graph/task_library.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <numeric>
#include <stdexcept>

#include "rfaas/function.hpp"
#include "tests/graph/traffic.hpp"

namespace tasks {

Number add(Number left, Number right) { return left + right; }

Numbers count_from(Number first, Number count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

Numbers plus(std::span<const Number> numbers, Number amount) {
  Numbers result(numbers.begin(), numbers.end());
  for (Number& number : result) number += amount;
  return result;
}

Numbers plus_first(std::span<const Number> numbers, std::span<const Number> amounts) {
  return plus(numbers, amounts.front());
}

Number sum(std::span<const Number> numbers) {
  return std::accumulate(numbers.begin(), numbers.end(), Number{0});
}

Number sum_all(const std::vector<std::span<const Number>>& lists) {
  Number total = 0;
  for (const std::span<const Number> list : lists) total += sum(list);
  return total;
}

void nothing() {}

Number accumulate_slowly(Number total, std::span<const Number> numbers) {
  ::usleep(15'000);
  return total + sum(numbers);
}

Place locate(std::span<const Number> numbers) {
  return {::getpid(), ::syscall(SYS_gettid), reinterpret_cast<Number>(numbers.data())};
}

Traffic traffic() { return traffic_of_this_process(); }

Numbers sockets() {
  constexpr int established = 1;
  Numbers found;
  for_each_socket([&](int descriptor, const tcp_info& info) {
    if (info.tcpi_state == established) found.push_back(static_cast<Number>(descriptor));
  });
  return found;
}

Number cut_sockets(const Numbers& spared) {
  Number count = 0;
  for (const Number socket : sockets()) {
    if (std::ranges::count(spared, socket) != 0) continue;
    ::shutdown(static_cast<int>(socket), SHUT_RDWR);
    ++count;
  }
  return count;
}

Number gated(std::string_view gate, Number value) {
  const std::string path(gate);
  std::ofstream(path + ".started", std::ios::app) << '.';
  while (::access(path.c_str(), F_OK) != 0) ::usleep(500);
  return value;
}

Numbers refuse(std::string_view reason) { throw std::runtime_error(std::string(reason)); }

Number crash_once(std::string_view path, Number value) {
  if (::access(std::string(path).c_str(), F_OK) == 0) return value;
  std::ofstream(std::string(path)).close();
  std::abort();
}

Numbers note(Journal& journal, Number entry) {
  journal.entries.push_back(entry);
  return journal.entries;
}

RFAAS_EXPORT(add);
RFAAS_EXPORT(count_from);
RFAAS_EXPORT(plus);
RFAAS_EXPORT(plus_first);
RFAAS_EXPORT(sum);
RFAAS_EXPORT(sum_all);
RFAAS_EXPORT(nothing);
RFAAS_EXPORT(accumulate_slowly);
RFAAS_EXPORT(locate);
RFAAS_EXPORT(traffic);
RFAAS_EXPORT(sockets);
RFAAS_EXPORT(cut_sockets);
RFAAS_EXPORT(gated);
RFAAS_EXPORT(refuse);
RFAAS_EXPORT(crash_once);
RFAAS_EXPORT(note);

}  // namespace tasks
