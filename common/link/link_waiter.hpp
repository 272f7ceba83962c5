#pragma once

#include <poll.h>

#include <initializer_list>
#include <vector>

#include "base/os/descriptor.hpp"
#include "common/link/value_link.hpp"

namespace rfaas::link {

/// Lets one thread sleep until something happens on any of a set of links. Only `sleep` may run
/// while another thread uses them.
class LinkWaiter {
 public:
  /// Arms the link and polls it. False if something has happened: then do not sleep.
  bool watch(const std::shared_ptr<ValueLink>& link);

  /// Also wakes when one of the `others` is readable. May return for no reason.
  void sleep(std::initializer_list<int> others, base::Deadline deadline);

  /// Ends the round that `watch` began, whether or not the thread has slept.
  void finish();

  /// The same while another thread uses the links. The next round then ends at once.
  void abandon();

 private:
  std::vector<std::shared_ptr<ValueLink>> links_;
  std::vector<pollfd> descriptors_;  // Of those links, and then the others.
};

/// An eventfd with which one thread wakes another.
class Doorbell {
 public:
  /// Throws std::system_error.
  Doorbell();

  void ring() const;
  void clear() const;
  [[nodiscard]] int descriptor() const { return descriptor_.get(); }

 private:
  base::Descriptor descriptor_;
};

}  // namespace rfaas::link
