#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// The functions of libtasks.so.
namespace tasks {

using Number = std::uint64_t;
using Numbers = std::vector<Number>;

struct Place {
  std::int64_t process;
  std::int64_t thread;
  Number address;
};

struct Traffic {
  Number sent;
  Number received;
};

struct Journal {
  Numbers entries;
};

Number add(Number left, Number right);
Numbers count_from(Number first, Number count);
Numbers plus(std::span<const Number> numbers, Number amount);
Numbers plus_first(std::span<const Number> numbers, std::span<const Number> amounts);
Number sum(std::span<const Number> numbers);
Number sum_all(const std::vector<std::span<const Number>>& lists);
void nothing();

/// Their sum and `total`, after some milliseconds.
Number accumulate_slowly(Number total, std::span<const Number> numbers);

/// Where it runs, and where its argument lies.
Place locate(std::span<const Number> numbers);

/// Of the TCP sockets of its process.
Traffic traffic();

/// The descriptors of its connected TCP sockets.
Numbers sockets();

/// Shuts down all but these, and returns how many that were.
Number cut_sockets(const Numbers& spared);

/// Returns `value` once the file exists. See test::Gate.
Number gated(std::string_view gate, Number value);
Numbers refuse(std::string_view reason);

/// Crashes unless the file exists, which it makes first.
Number crash_once(std::string_view path, Number value);

/// Adds to its worker's journal, and returns all of that.
Numbers note(Journal& journal, Number entry);

}  // namespace tasks
