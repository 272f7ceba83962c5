#include "executor/argument_list.hpp"

#include <algorithm>
#include <optional>

#include "common/wire/call.hpp"

namespace rfaas::executor {
namespace {

using base::Bytes;
using wire::ArgumentSize;

/// Far more than any compiler allows a function.
constexpr ArgumentSize most_arguments = 1 << 16;

class BlockReader {
 public:
  explicit BlockReader(std::span<const Bytes> blocks) : later_(blocks) { advance(0); }

  [[nodiscard]] bool at_end() const { return current_.empty(); }

  std::optional<Bytes> take(std::uint64_t size) {
    if (size > current_.size()) return std::nullopt;
    const Bytes taken = current_.first(size);
    advance(size);
    return taken;
  }

  /// Skips to where the next argument may start.
  bool skip_padding() {
    while (offset_ != wire::pad_argument(offset_)) {
      if (at_end()) return false;
      advance(std::min<std::size_t>(current_.size(), wire::pad_argument(offset_) - offset_));
    }
    return true;
  }

 private:
  void advance(std::size_t size) {
    offset_ += size;
    current_ = current_.subspan(size);
    for (; current_.empty() && !later_.empty(); later_ = later_.subspan(1)) current_ = later_[0];
  }

  Bytes current_;
  std::span<const Bytes> later_;
  std::uint64_t offset_ = 0;
};

}  // namespace

bool list_arguments(std::span<const Bytes> blocks, std::vector<rfaas_argument>& arguments) {
  arguments.clear();
  BlockReader reader(blocks);
  const auto first_word = reader.take(sizeof(ArgumentSize));
  if (!first_word) return false;
  // Each word is read once, because a client on the same host can change it at any time.
  const auto count = base::load<ArgumentSize>(first_word->data());
  if (count > most_arguments) return false;
  const auto sizes = reader.take(count * sizeof(ArgumentSize));
  if (!sizes) return false;
  for (std::size_t at = 0; at < sizes->size(); at += sizeof(ArgumentSize)) {
    if (!reader.skip_padding()) return false;
    const auto bytes = reader.take(base::load<ArgumentSize>(sizes->data() + at));
    if (!bytes) return false;
    arguments.push_back({bytes->data(), bytes->size(), nullptr});
  }
  return reader.at_end();
}

}  // namespace rfaas::executor
