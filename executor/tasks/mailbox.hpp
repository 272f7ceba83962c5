#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "base/os/locks.hpp"
#include "common/link/link_waiter.hpp"

namespace rfaas::executor {

/// What the executor's other threads leave for one worker: the values of its neighbours, which it
/// shares in place, and the links that have been made for it. Thread-safe.
class Mailbox {
 public:
  struct SharedValue {
    wire::ValueId id = 0;
    wire::Epoch epoch = 0;
    std::uint16_t senders_cpu = 0;
    std::uint32_t senders_place = 0;
    link::Value value;
  };
  struct LinkEvent {
    wire::LinkNews news;  ///< With the failure, unless there is a connection.
    std::unique_ptr<rdmalib::Connection> connection{};
  };
  struct Mail {
    std::vector<SharedValue> values;
    std::vector<LinkEvent> links;
  };

  void post(SharedValue value) {
    post_with([&](Mail& mail) { mail.values.push_back(std::move(value)); });
  }
  void post(LinkEvent event) {
    post_with([&](Mail& mail) { mail.links.push_back(std::move(event)); });
  }

  [[nodiscard]] bool has_mail() const { return has_mail_.load(std::memory_order_relaxed); }

  /// Swaps its content with `empty`.
  void take(Mail& empty) {
    const base::Lock lock(lock_);
    empty.values.swap(mail_.values);
    empty.links.swap(mail_.links);
    has_mail_.store(false, std::memory_order_relaxed);
  }

  /// Has the next mail ring the bell. False if there is some already.
  bool arm(const link::Doorbell& bell) {
    const base::Lock lock(lock_);
    bell_ = &bell;
    return !has_mail();
  }
  void disarm() {
    const base::Lock lock(lock_);
    bell_ = nullptr;
  }

 private:
  template <class Add>
  void post_with(Add add) {
    const base::Lock lock(lock_);
    add(mail_);
    has_mail_.store(true, std::memory_order_relaxed);
    if (bell_ != nullptr) std::exchange(bell_, nullptr)->ring();
  }

  alignas(128) base::SpinLock lock_;
  std::atomic<bool> has_mail_{false};
  Mail mail_ RFAAS_GUARDED_BY(lock_);
  const link::Doorbell* bell_ RFAAS_GUARDED_BY(lock_) = nullptr;
};

}  // namespace rfaas::executor
