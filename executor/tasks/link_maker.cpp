#include "executor/tasks/link_maker.hpp"

#include "base/os/signals.hpp"

namespace rfaas::executor {

rdmalib::TransportOptions LinkMaker::options_for(const wire::LinkOrder& order) const {
  return {.card = order.card, .settings = load_.settings};
}

void LinkMaker::start(wire::LinkId link, Connect connect) {
  attempts_.remove_if([](const Attempt& attempt) { return attempt.over.load(); });
  Attempt& attempt = attempts_.emplace_back();
  auto body = [this, &attempt, link,
               connect = std::move(connect)](const std::stop_token& stop) mutable {
    Mailbox::LinkEvent event{.news = {.link = link}};
    try {
      event.connection = std::exchange(connect, nullptr)(stop);
      if (!event.connection) event.news.failure = "the peer did not connect in time";
    } catch (const std::exception& error) {
      event.news.failure = error.what();
    }
    mailbox_.post(std::move(event));
    attempt.over = true;
  };
  try {
    const base::BlockedSignals blocked;
    attempt.thread = std::jthread(std::move(body));
  } catch (const std::system_error& error) {
    attempts_.pop_back();
    mailbox_.post(Mailbox::LinkEvent{
        .news = {.link = link, .failure = "cannot start a thread: " + error.code().message()}});
  }
}

wire::LinkNews LinkMaker::listen(const wire::LinkOrder& order) {
  std::shared_ptr<rdmalib::Listener> listener;
  try {
    listener = rdmalib::listen(order.transport, load_.listen_address, options_for(order));
  } catch (const std::exception& error) {
    return {.link = order.link, .failure = error.what()};
  }
  const rdmalib::Endpoint endpoint = listener->endpoint();
  start(order.link, [listener = std::move(listener), token = order.token,
                     deadline = base::after(order.timeout)](const std::stop_token& stop) {
    std::unique_ptr<rdmalib::Connection> connection;
    while (!connection && !stop.stop_requested() && base::Clock::now() < deadline) {
      connection = listener->accept(token, base::after(std::chrono::milliseconds(100)));
    }
    return connection;
  });
  return {order.link, {endpoint.address, endpoint.port, endpoint.tcp}};
}

void LinkMaker::dial(const wire::LinkOrder& order) {
  start(order.link, [order, options = options_for(order)](const std::stop_token& /*stop*/) {
    const wire::WorkerAddress& peer = order.address;
    return rdmalib::connect({order.transport, peer.address, peer.port, peer.tcp}, order.token,
                            base::after(order.timeout), options);
  });
}

}  // namespace rfaas::executor
