#include "common/settings/spelling.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "base/text.hpp"

namespace rfaas::settings {
namespace {

constexpr std::size_t longest_shown = 80;

/// Without what people most often get wrong: case and separators.
std::string normalized(std::string_view name) {
  std::string letters;
  for (const char letter : name.substr(0, longest_shown)) {
    if (letter == '-' || letter == '_' || letter == ' ') continue;
    letters += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return letters;
}

/// Insertions, deletions, replacements and swaps of neighbours.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> older(to.size() + 1);
  std::vector<std::size_t> old(to.size() + 1);
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= from.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      row[j] =
          std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::optional<std::string> closest(std::string_view typed, const std::vector<std::string>& names) {
  const std::string wanted = normalized(typed);
  std::optional<std::string> best;
  std::size_t best_distance = 0;
  for (const std::string& name : names) {
    const std::string candidate = normalized(name);
    const std::size_t distance = edit_distance(wanted, candidate);
    const auto [shorter, longer] = std::minmax({wanted.size(), candidate.size()});
    const bool one_holds_the_other = shorter >= 3 && distance == longer - shorter &&
                                     (wanted.find(candidate) != std::string::npos ||
                                      candidate.find(wanted) != std::string::npos);
    if ((distance <= longer / 3 || one_holds_the_other) && (!best || distance < best_distance)) {
      best = name;
      best_distance = distance;
    }
  }
  return best;
}

std::string listed(const std::vector<std::string>& names) {
  constexpr std::size_t most = 24;
  std::string text;
  for (std::size_t i = 0; i < std::min(names.size(), most); ++i) {
    text += (i == 0 ? "" : ", ") + base::printable(names[i]);
  }
  return names.size() > most ? text + ", ..." : text;
}

std::string shown(std::string_view typed) {
  return '"' + base::printable(typed.substr(0, longest_shown)) +
         (typed.size() > longest_shown ? "...\"" : "\"");
}

}  // namespace rfaas::settings
