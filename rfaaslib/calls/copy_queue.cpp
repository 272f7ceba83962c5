#include "rfaaslib/calls/copy_queue.hpp"

#include <algorithm>

namespace rfaas::detail {
namespace {

Call* begin_copy(CallList& calls, const CallList::iterator& place) {
  if (place == calls.end()) return nullptr;
  Call& call = *place;
  calls.erase(place);
  call.payload.large()->copy_has_begun = true;
  return &call;
}

}  // namespace

void CopyQueue::add(Call& call, std::size_t size) {
  call.payload.large()->copy_size = size;
  call.payload.large()->copy_has_begun = false;
  new_.push_back(call);
  ++unfinished_;
}

bool CopyQueue::cancel(Call& call) {
  Payload::Large& large = *call.payload.large();
  large.interrupted = true;
  if (large.copy_has_begun) return false;
  new_.erase(CallList::s_iterator_to(call));  // It unlinks a call from either list.
  end();
  return true;
}

Call* CopyQueue::begin(std::size_t most, const Call* own) {
  return begin_copy(new_, std::ranges::find_if(new_, [&](const Call& call) {
                      return &call == own || call.payload.large()->copy_size <= most;
                    }));
}

std::size_t CopyQueue::defer() {
  const std::size_t count = new_.size();
  deferred_.splice(deferred_.end(), new_);
  return count;
}

Call* CopyQueue::begin_deferred() { return begin_copy(deferred_, deferred_.begin()); }

}  // namespace rfaas::detail
