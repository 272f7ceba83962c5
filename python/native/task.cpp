#include "python/native/task_pool.hpp"
#include "python/native/waiting.hpp"

namespace rfaas::python {

bool PoolTask::wait(std::optional<double> timeout) {
  if (holder_ != Holder::Nobody) return succeeded_;
  detail::Engine& engine = *pool_->engine_;
  engine.check_process();
  const std::chrono::duration<double> wanted(timeout.value_or(1));
  if (wanted.count() > 0 && !call_->has_ended()) {
    holder_ = Holder::Waiter;
    {
      const ReleasedGil released;
      engine.wait(*call_, base::after(std::min<decltype(wanted)>(wanted, signal_interval)));
    }
    holder_ = Holder::Nobody;
  }
  if (!observed_ && engine.poll(*call_)) {
    pool_->finish(*this);
  } else if (observed_ || pool_->closed_ || wanted.count() > 0) {
    pool_->hand_to_collector(*this);
  }
  return succeeded_;
}

void PoolTask::observe() {
  if (observed_) return;
  wait(0);
  observed_ = true;
  if (holder_ == Holder::Nobody) pool_->hand_to_collector(*this);
}

bool PoolTask::is_sent() const {
  if (withdrawn_) return false;
  if (call_ == nullptr || holder_ == Holder::Finisher) return true;
  return call_->current_phase() > detail::Phase::Preparing;
}

bool PoolTask::withdraw() {
  if (withdrawn_ || holder_ == Holder::Finisher) return false;
  pool_->engine_->check_process();
  withdrawn_ = pool_->engine_->update([this](detail::Dispatcher& dispatcher) {
    if (call_->current_phase() > detail::Phase::Preparing || call_->state.may_have_run)
      return false;
    dispatcher.scheduler().abort(*call_, ErrorCode::Cancelled);
    return true;
  });
  return withdrawn_;
}

void PoolTask::stop() {
  if (holder_ == Holder::Finisher) return;
  pool_->engine_->check_process();
  pool_->engine_->update([this](detail::Dispatcher& dispatcher) {
    dispatcher.poll(call_);
    dispatcher.scheduler().abort(*call_, ErrorCode::Cancelled);
  });
}

}  // namespace rfaas::python
