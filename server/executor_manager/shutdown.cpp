#include "server/executor_manager/shutdown.hpp"

namespace rfaas::node {

using std::chrono::milliseconds;

Shutdown::Shutdown(control::EventLoop& loop, Node& node) : loop_(loop), node_(node) {
  node_.observe({.on_share_ended = [this](const ShareInfo& /*share*/) { stop_if_done(); },
                 .on_drain =
                     [this](std::optional<milliseconds> grace) {
                       // Nobody can call off the drain of a manager that was told to exit.
                       if (grace || !evict_at_) return;
                       loop_.post([this] {
                         node_.drain(milliseconds(base::milliseconds_until(*evict_at_)));
                       });
                     }});
}

void Shutdown::begin(milliseconds grace) {
  evict_at_ = base::after(grace);
  node_.drain(grace);
  stop_if_done();
}

void Shutdown::on_signal(milliseconds grace) { begin(evict_at_ ? milliseconds(0) : grace); }

void Shutdown::stop_if_done() {
  if (evict_at_ && node_.is_idle()) loop_.post([this] { loop_.stop(); });
}

}  // namespace rfaas::node
