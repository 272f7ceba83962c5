#include "common/link/link_waiter.hpp"

#include <sys/eventfd.h>

namespace rfaas::link {

bool LinkWaiter::watch(const std::shared_ptr<ValueLink>& link) {
  if (!link->is_open()) return true;
  // A link stays armed until its descriptor has been seen to be readable.
  if (!std::exchange(link->armed_, true)) {
    try {
      link->connection_->arm();
    } catch (const std::exception& error) {
      link->fail(error.what());
      return false;
    }
  }
  links_.push_back(link);
  descriptors_.push_back({link->connection_->wake_descriptor(), POLLIN, 0});
  return !link->poll();
}

void LinkWaiter::sleep(std::initializer_list<int> others, base::Deadline deadline) {
  for (const int descriptor : others) descriptors_.push_back({descriptor, POLLIN, 0});
  ::poll(descriptors_.data(), descriptors_.size(), base::milliseconds_until(deadline));
}

void LinkWaiter::finish() {
  for (std::size_t i = 0; i < links_.size(); ++i) {
    if (descriptors_[i].revents != 0) links_[i]->armed_ = false;
  }
  abandon();
}

void LinkWaiter::abandon() {
  links_.clear();
  descriptors_.clear();
}

Doorbell::Doorbell()
    : descriptor_(base::own(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd")) {}

void Doorbell::ring() const { ::eventfd_write(descriptor_.get(), 1); }

void Doorbell::clear() const {
  eventfd_t rings = 0;
  ::eventfd_read(descriptor_.get(), &rings);
}

}  // namespace rfaas::link
