#include "python/native/borrowing.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>

namespace rfaas::python {

/// A second mapping of the pages that hold a message.
class Borrower::Pages {
 public:
  Pages(base::Bytes original, bool writable)
      : original_(original),
        lead_(base::address_of(original.data()) % static_cast<std::size_t>(::getpagesize())),
        size_(lead_ + original.size()),
        protection_(writable ? PROT_READ | PROT_WRITE : PROT_READ) {
    // With an old size of 0, this maps shared pages a second time, and fails for any others.
    start_ = ::mremap(const_cast<std::byte*>(original.data() - lead_), 0, size_, MREMAP_MAYMOVE);
    is_usable_ = start_ != MAP_FAILED && ::mprotect(start_, size_, protection_) == 0;
    if (is_usable_) ::madvise(start_, size_, MADV_DOFORK);
  }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() {
    if (start_ != MAP_FAILED) ::munmap(start_, size_);
  }

  [[nodiscard]] bool is_usable() const { return is_usable_; }
  [[nodiscard]] std::byte* message() const { return static_cast<std::byte*>(start_) + lead_; }

  [[nodiscard]] bool overlaps(base::Bytes bytes) const {
    return bytes.data() < original_.data() + original_.size() &&
           original_.data() < bytes.data() + bytes.size();
  }

  /// Other memory may have been mapped at the original address since, but no two messages have the
  /// same head.
  [[nodiscard]] bool shows(base::Bytes bytes, bool writable) const {
    return bytes.data() == original_.data() && bytes.size() <= original_.size() &&
           writable == (protection_ != PROT_READ) &&
           std::memcmp(message(), bytes.data(), sizeof(MessageHead)) == 0;
  }

  void make_private() {
    void* const copy =
        ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED) throw std::bad_alloc();
    std::memcpy(copy, start_, size_);
    ::mprotect(copy, size_, protection_);
    if (::mremap(copy, size_, size_, MREMAP_MAYMOVE | MREMAP_FIXED, start_) == MAP_FAILED) {
      ::munmap(copy, size_);
      throw std::bad_alloc();
    }
  }

 private:
  base::Bytes original_;
  std::size_t lead_;
  std::size_t size_;
  int protection_;
  void* start_ = MAP_FAILED;
  bool is_usable_ = false;
};

IncomingMessage::Place Borrower::borrow(const IncomingMessage& message, bool writable) {
  const base::Bytes bytes = message.bytes();
  const auto known =
      std::ranges::find_if(idle_, [&](const auto& one) { return one->shows(bytes, writable); });
  std::shared_ptr<Pages> pages =
      known != idle_.end() ? *known : std::make_shared<Pages>(bytes, writable);
  if (!pages->is_usable()) return {};
  idle_.remove_if([&](const auto& one) { return one->overlaps(bytes); });
  borrowed_.push_back(pages);
  return {pages->message(), std::move(pages)};
}

void Borrower::give_back() {
  constexpr std::size_t most_idle = 32;
  for (; !borrowed_.empty(); borrowed_.pop_back()) {
    if (borrowed_.back().use_count() > 1) {
      borrowed_.back()->make_private();
    } else {
      idle_.push_front(borrowed_.back());
      if (idle_.size() > most_idle) idle_.pop_back();
    }
  }
}

}  // namespace rfaas::python
