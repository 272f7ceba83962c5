#pragma once

#include <vector>

#include "base/bytes.hpp"
#include "rfaas/data.hpp"

namespace rfaas::detail {

inline bool overlap(base::Bytes left, base::Bytes right) {
  const std::uintptr_t distance = base::address_of(left.data()) - base::address_of(right.data());
  return !left.empty() && !right.empty() && (distance < right.size() || -distance < left.size());
}

/// `count` blocks of `size` bytes, `stride` bytes apart. Never empty.
struct Extent {
  std::byte* first;
  std::size_t size;
  std::size_t count;
  std::size_t stride;
};

/// Where the bytes of an input or an output lie. It keeps its storage from call to call.
class Layout {
 public:
  /// Throws Error if the sizes cannot be those of real memory.
  template <class Byte>
  void assign(const Data<Byte>& data);

  void assign(base::MutableBytes bytes) {
    whole_ = bytes;
    parts_.clear();
    temporary_ = false;
  }

  [[nodiscard]] std::size_t size() const { return whole_.size(); }
  [[nodiscard]] bool contiguous() const { return parts_.empty(); }

  /// Only if it is contiguous.
  [[nodiscard]] base::MutableBytes bytes() const { return whole_; }

  /// Whether it ends with the expression that made the call.
  [[nodiscard]] bool temporary() const { return temporary_; }

  /// The call ends before that expression does.
  void keep() { temporary_ = false; }

  [[nodiscard]] std::size_t blocks() const;

  /// Stops, and returns false, as soon as `visit` does.
  template <class Visit>
  bool for_each_block(Visit visit) const {
    if (contiguous()) return visit(whole_);
    for (const Extent& part : parts_) {
      for (std::size_t i = 0; i < part.count; ++i) {
        if (!visit(base::MutableBytes(part.first + i * part.stride, part.size))) return false;
      }
    }
    return true;
  }

  /// May say yes when they only interleave.
  [[nodiscard]] bool may_overlap(const Layout& other) const;

  void pack(std::byte* to) const;

  /// Fills its first bytes.
  void unpack(base::Bytes from) const {
    if (contiguous()) {
      base::copy_bytes(whole_.data(), from.data(), from.size());
    } else {
      unpack_parts(from);
    }
  }

 private:
  friend struct DataAccess;

  void add(Extent extent);
  void unpack_parts(base::Bytes from) const;
  [[nodiscard]] bool may_overlap(base::Bytes bounds) const;

  base::MutableBytes whole_;  // With parts, only its size counts.
  std::vector<Extent> parts_;
  bool temporary_ = false;
};

/// The one place that looks inside an Input or an Output.
struct DataAccess {
  template <class Byte>
  static bool is_block(const Data<Byte>& data) {
    return data.parts_ == nullptr && data.count_ == 1;
  }

  /// Only if it is one.
  template <class Byte>
  static std::span<Byte> block(const Data<Byte>& data) {
    return {data.first_, data.size_};
  }

  template <class Byte>
  static void assign(Layout& layout, const Data<Byte>& data) {
    if (is_block(data)) {
      layout.assign({const_cast<std::byte*>(data.first_), data.size_});
      layout.temporary_ = data.temporary_;
    } else {
      assign_parts(layout, data);
    }
  }

 private:
  template <class Byte>
  static void assign_parts(Layout& layout, const Data<Byte>& data);
  template <class Byte>
  static void append(Layout& layout, const Data<Byte>& data);
};

template <class Byte>
void Layout::assign(const Data<Byte>& data) {
  DataAccess::assign(*this, data);
}

}  // namespace rfaas::detail
