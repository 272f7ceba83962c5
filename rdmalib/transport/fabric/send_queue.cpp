#include "rdmalib/transport/fabric/send_queue.hpp"

namespace rdmalib::fabric {
namespace {

bool overlap(const fi_rma_iov& left, const fi_rma_iov& right) {
  return left.key == right.key && left.addr < right.addr + right.len &&
         right.addr < left.addr + left.len;
}

}  // namespace

SendQueue::SendQueue(const Port& port, const Port::Attachment& attachment)
    : port_(port), attachment_(attachment) {
  for (std::uint32_t i = 0; i < max_requests; ++i) requests_[i].context = {{}, attachment.index, i};
}

Ticket SendQueue::push(const Step& step) {
  waiting_.push(step);
  if (step.kind == Step::Kind::Message) slots_in_use_[step.slot] = true;
  return last_ticket();
}

/// Messages are numbered, so they need no order among themselves.
bool SendQueue::must_wait(const Step& step) const {
  if (step.kind == Step::Kind::Read) return unordered_writes_ > 0;
  if (reads_ > 0) return true;
  if (unordered_writes_ == 0) return false;
  if (step.kind == Step::Kind::Message) return true;
  for (std::uint64_t i = retired_; i < posted_; ++i) {
    const Request& earlier = requests_[i % max_requests];
    if (!earlier.done && earlier.step.kind == Step::Kind::Write &&
        overlap(earlier.step.remote, step.remote)) {
      return true;
    }
  }
  return false;
}

std::ptrdiff_t SendQueue::flush() {
  while (!waiting_.empty() && posted_ - retired_ < port_.capabilities().requests &&
         !must_wait(waiting_.front())) {
    Request& request = requests_[posted_ % max_requests];
    request.step = waiting_.front();
    request.done = false;
    if (const auto result = post(request); result != 0) return result;
    waiting_.pop();
    ++posted_;
  }
  return 0;
}

std::ptrdiff_t SendQueue::post(Request& request) {
  Step& step = request.step;
  if (step.kind == Step::Kind::Message) {
    const fi_msg message{step.vectors.data(), step.descriptors.data(), step.count,
                         attachment_.peer,    &request.context,        0};
    return fi_sendmsg(port_.endpoint(), &message, FI_COMPLETION | FI_INJECT_COMPLETE);
  }
  const fi_msg_rma transfer{step.vectors.data(), step.descriptors.data(),
                            step.count,          attachment_.peer,
                            &step.remote,        1,
                            &request.context,    0};
  if (step.kind == Step::Kind::Read) {
    const auto result = fi_readmsg(port_.endpoint(), &transfer, FI_COMPLETION);
    if (result == 0) ++reads_;
    return result;
  }
  // Without an order, only this kind of completion says that the bytes have arrived.
  const bool ordered = port_.capabilities().writes_keep_order;
  const auto result =
      fi_writemsg(port_.endpoint(), &transfer,
                  FI_COMPLETION | (ordered ? FI_INJECT_COMPLETE : FI_DELIVERY_COMPLETE));
  if (result == 0 && !ordered) ++unordered_writes_;
  return result;
}

void SendQueue::complete(std::uint32_t request) {
  const Step& step = requests_[request].step;
  requests_[request].done = true;
  if (step.kind == Step::Kind::Message) slots_in_use_[step.slot] = false;
  if (step.kind == Step::Kind::Read) --reads_;
  if (step.kind == Step::Kind::Write && !port_.capabilities().writes_keep_order)
    --unordered_writes_;
  while (retired_ < posted_ && requests_[retired_ % max_requests].done) ++retired_;
}

}  // namespace rdmalib::fabric
