#pragma once

#include "rfaaslib/calls/dispatcher.hpp"

namespace rfaas::detail {

/// A small blocking call to an idle worker, made with no record of it. The caller holds the worker
/// while it spins for the reply. The moment that anything else happens (the wait grows long,
/// another thread wants the worker, the reply is no result) the call gets its record and carries on
/// as an ordinary one, so every rule about deadlines, retries and failures has a single home.
class DirectCall {
 public:
  DirectCall(const std::shared_ptr<Dispatcher>& dispatcher, Callee& callee, const Input& in,
             const Output& out, const CallOptions& options)
      : dispatcher_(dispatcher), callee_(callee), in_(in), out_(out), options_(options) {}

  /// Makes the call, the ordinary way if it must. Returns the bytes of output, or throws Error.
  [[nodiscard]] std::size_t run() const {
    Worker* worker = is_small() ? dispatcher_->idle_worker(options_.worker) : nullptr;
    if (worker == nullptr || !worker->seize()) [[unlikely]] {
      return run_ordinarily(dispatcher_, callee_, in_, out_, options_);
    }
    rdmalib::Backoff backoff;
    rdmalib::Bytes message;
    try {
      rdmalib::Connection& connection = worker->connection();
      send(connection, worker->next_id());
      do {
        message = connection.poll();
      } while (message.empty() && !worker->lock().wanted() && backoff.keep_core(longest_hold));
    } catch (const std::exception& error) {
      return carry_on(copy(), *worker, backoff, {}, error.what());
    }
    if (!take_result(*worker, message)) [[unlikely]] {
      return carry_on(copy(), *worker, backoff, message, nullptr);
    }
    worker->give_back();
    return message.size() - rdmalib::head_size;
  }

 private:
  /// A longer timeout cannot run out meanwhile, so a quick call reads no clock for it.
  static constexpr std::chrono::microseconds longest_hold{500};
  static constexpr double longest_hold_s = std::chrono::duration<double>(longest_hold).count();

  [[nodiscard]] bool is_small() const {
    return DataAccess::is_block(in_) && DataAccess::is_block(out_) &&
           (DataAccess::block(in_).size() | DataAccess::block(out_).size()) < wire::copy_limit &&
           (!options_.timeout || options_.timeout->count() > longest_hold_s);
  }

  void send(rdmalib::Connection& connection, std::uint64_t id) const {
    rdmalib::Head head;
    wire::Request{.call = id,
                  .function = callee_.index,
                  .capacity = DataAccess::block(out_).size(),
                  .output = {}}
        .write(head.data());
    connection.send(head, DataAccess::block(in_));
  }

  [[nodiscard]] bool take_result(const Worker& worker, rdmalib::Bytes message) const {
    if (message.empty()) return false;
    const wire::Reply reply = wire::Reply::read(message.data());
    const rdmalib::Bytes body = message.subspan(rdmalib::head_size);
    const rdmalib::MutableBytes output = DataAccess::block(out_);
    if (reply.call != worker.next_id() || reply.status != wire::Status::InBody ||
        reply.size != body.size() || body.size() > output.size()) {
      return false;
    }
    rdmalib::copy_bytes(output.data(), body.data(), body.size());
    callee_.set_brief(reply.brief);
    return true;
  }

  // Neither takes this object's address, so `run` need not store it.
  [[nodiscard]] DirectCall copy() const { return {dispatcher_, callee_, in_, out_, options_}; }
  static std::size_t run_ordinarily(const std::shared_ptr<Dispatcher>& dispatcher, Callee& callee,
                                    const Input& in, const Output& out, const CallOptions& options);
  static std::size_t carry_on(const DirectCall& self, Worker& worker,
                              const rdmalib::Backoff& backoff, rdmalib::Bytes reply,
                              const char* failure);

  const std::shared_ptr<Dispatcher>& dispatcher_;
  Callee& callee_;
  const Input& in_;
  const Output& out_;
  const CallOptions& options_;
};

}  // namespace rfaas::detail
