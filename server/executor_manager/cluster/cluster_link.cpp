#include "server/executor_manager/cluster/cluster_link.hpp"

#include <algorithm>

#include "common/control/ids.hpp"
#include "common/program/log.hpp"
#include "common/settings/spelling.hpp"

namespace rfaas::cluster {
namespace {

using namespace std::chrono_literals;
using wire::ShareState;

constexpr auto longest_backoff = 1000ms;
constexpr auto longest_tick = 5000ms;
constexpr auto time_to_finish = 2s;
constexpr std::size_t backlog_batch = 1000;

std::chrono::milliseconds random_part_of(std::chrono::milliseconds time) {
  const auto fraction = base::load<std::uint16_t>(control::random_id().data());
  return time * fraction / 65'536;
}

}  // namespace

ClusterLink::ClusterLink(control::EventLoop& loop, LentNode& node, Options options)
    : loop_(loop),
      node_(node),
      options_(std::move(options)),
      instance_(control::random_id()),
      name_(node.describe().name),
      redial_(loop),
      ticker_(loop),
      last_call_(loop) {
  if (!options_.resource_manager) return;
  open_outbox();
  dial();
}

void ClusterLink::offer(control::Peer& peer, const control::Message& message) {
  if (&peer == peer_) {
    receive(message);
    return;
  }
  if (!message.is<wire::Invite>()) {
    message.refuse();
    return;
  }
  if (peer_ != nullptr && !dialled_) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("it already serves the resource manager at {}, as {}",
                            peer_->remote_address(), settings::shown(name_)));
  }
  redial_.cancel();
  if (dialled_) {
    // Its close could overtake the answer, and the node's shares would be taken for lost.
    superseded_ = std::move(dialled_);
    superseded_->set_handlers({[](const control::Message& /*message*/) {}, [](const Error&) {}});
    redial_.at(base::after(1s), [this] { superseded_.reset(); });
  }
  peer_ = &peer;
  timeout_ = peer.timeout();
  open_outbox();
  answer_invitation(message);
}

void ClusterLink::closed(const control::Peer& peer) {
  if (&peer == peer_) lost("lost the connection to the resource manager");
}

void ClusterLink::share_changed(wire::ShareRecord share) {
  if (!outbox_) return;
  share.node = name_;
  if (share.state == ShareState::Running || share.state == ShareState::Ended) outbox_->note(share);
  const bool over = share.state > ShareState::Running;
  report({std::move(share)}, over ? std::function([this] { leave_if_done(); }) : nullptr);
}

void ClusterLink::node_changed() {
  if (peer_ != nullptr && (told_draining_ != node_.draining() ||
                           !std::ranges::is_permutation(told_libraries_, recent_libraries()))) {
    report({});
  }
}

void ClusterLink::finish(std::function<void()> done) {
  if (!outbox_ || peer_ == nullptr || outbox_->unacknowledged() == 0) {
    done();
    return;
  }
  finished_ = std::move(done);
  last_call_.at(base::after(time_to_finish), [this] { std::exchange(finished_, nullptr)(); });
}

void ClusterLink::open_outbox() {
  if (!outbox_) outbox_.emplace(options_.outbox_folder());
}

void ClusterLink::dial() {
  const auto& [host, port] = *options_.resource_manager;
  dialled_ = control::Peer::dial(loop_, host, port, options_.credential, timeout_,
                                 {[this](const control::Message& message) { receive(message); },
                                  [this](const Error& error) { lost(error.what()); }});
  peer_ = dialled_.get();
  joining_since_ = base::Clock::now();
  peer_->ask(join(), [this](const control::Outcome<wire::Joined>& answer) {
    if (!dialled_) return;  // An invitation has come meanwhile.
    if (const auto* error = std::get_if<Error>(&answer)) {
      lost(fmt::format("the resource manager refused this node: {}", error->what()));
      return;
    }
    const auto wanted = std::clamp(std::get<wire::Joined>(answer).timeout,
                                   control::min_peer_timeout, control::max_peer_timeout);
    if (std::exchange(timeout_, wanted) == wanted) {
      joined();
    } else {
      dial();
    }
  });
}

void ClusterLink::answer_invitation(const control::Message& invite) {
  name_ = invite.as<wire::Invite>().name;
  left_ = false;
  if (std::exchange(removed_, false)) node_.resume();
  peer_->reply(invite.request, join());
  joined();
}

wire::Join ClusterLink::join() {
  wire::Join join = node_.describe();
  join.instance = instance_;
  join.name = name_;
  told_libraries_ = recent_libraries();
  told_draining_ = node_.draining();
  join.state = {current_shares(), told_draining_, told_libraries_};
  ticker_.at(base::after(std::min(timeout_ / 2, longest_tick)), [this] { tick(); });
  return join;
}

void ClusterLink::joined() {
  log::info("serving the resource manager at {} as {}", peer_->remote_address(), name_);
  backoff_ = {};
  joining_since_ = base::never;
  problem_.clear();
  send_backlog(std::nullopt);
}

void ClusterLink::lost(const std::string& reason) {
  dialled_.reset();
  superseded_.reset();
  peer_ = nullptr;
  if (left_) return;
  if (std::exchange(problem_, reason) != reason) log::warning("{}; leases carry on", reason);
  if (!options_.resource_manager) return;
  backoff_ = std::clamp(backoff_ * 2, 50ms, longest_backoff);
  // A resource manager that was too slow to answer may be swamped by all its nodes at once.
  const bool timed_out = joining_since_ < base::Clock::now() - timeout_ / 2;
  redial_.at(base::after(random_part_of(timed_out ? 3 * timeout_ : backoff_)), [this] { dial(); });
}

void ClusterLink::receive(const control::Message& message) {
  if (message.is<wire::Reserve>()) {
    node_.reserve(message.as<wire::Reserve>());
    peer_->reply(message.request, wire::Done{});
  } else if (message.is<wire::Withdraw>()) {
    node_.withdraw(message.as<wire::Withdraw>().share);
  } else if (message.is<wire::EndLease>()) {
    node_.end_lease(message.as<wire::EndLease>());
  } else if (message.is<wire::Refresh>()) {
    tick();
  } else if (message.is<wire::Invite>()) {
    answer_invitation(message);
  } else if (message.is<wire::Remove>()) {
    log::info("the resource manager has removed this node");
    removed_ = true;
    node_.drain(message.as<wire::Remove>().grace);
    report({}, [this] { leave_if_done(); });
  } else {
    message.refuse();
  }
}

/// With `recorded`, it asks for an acknowledgement. Without a link it does nothing: the next Join
/// and the outbox tell it all.
void ClusterLink::report(std::vector<wire::ShareRecord> shares, std::function<void()> recorded) {
  if (peer_ == nullptr) return;
  told_draining_ = node_.draining();
  wire::Report news{std::move(shares), told_draining_};
  if (auto now = recent_libraries(); !std::ranges::is_permutation(told_libraries_, now)) {
    news.libraries = told_libraries_ = std::move(now);
  }
  if (!recorded) {
    peer_->notify(news);
    return;
  }
  std::vector<wire::Id> ids(news.shares.size());
  std::ranges::transform(news.shares, ids.begin(), &wire::ShareRecord::share);
  peer_->ask(news,
             [this, ids = std::move(ids), recorded = std::move(recorded)](const auto& answer) {
               if (std::holds_alternative<Error>(answer)) return;
               for (const wire::Id& id : ids) outbox_->acknowledge(id);
               recorded();
             });
}

void ClusterLink::send_backlog(const std::optional<wire::Id>& after) {
  std::vector<wire::ShareRecord> shares = outbox_->batch(after, backlog_batch);
  if (shares.empty()) {
    leave_if_done();
    return;
  }
  const wire::Id last = shares.back().share;
  report(std::move(shares), [this, last] { send_backlog(last); });
}

std::vector<wire::ShareRecord> ClusterLink::current_shares() {
  std::vector<wire::ShareRecord> shares = node_.shares();
  for (wire::ShareRecord& share : shares) {
    share.node = name_;
    if (share.state == ShareState::Running) outbox_->note(share);
  }
  outbox_->maintain();
  return shares;
}

std::vector<wire::CachedLibrary> ClusterLink::recent_libraries() const {
  std::vector<wire::CachedLibrary> libraries = node_.libraries();
  libraries.resize(std::min(libraries.size(), wire::max_reported_libraries));
  return libraries;
}

/// If the node dies, what is reported here is the last that is known of its shares.
void ClusterLink::tick() {
  ticker_.at(base::after(std::min(timeout_ / 2, longest_tick)), [this] { tick(); });
  std::vector<wire::ShareRecord> shares = current_shares();
  std::erase_if(shares, [](const auto& share) { return share.state != ShareState::Running; });
  if (!shares.empty()) report(std::move(shares));
}

void ClusterLink::leave_if_done() {
  if (outbox_->unacknowledged() > 0) return;
  if (removed_ && !left_ && node_.shares().empty()) {
    log::info("drained; this node takes no work until it is added again or restarted");
    left_ = true;
    peer_->notify(wire::Leave{});
  }
  if (finished_) {
    last_call_.cancel();
    std::exchange(finished_, nullptr)();
  }
}

}  // namespace rfaas::cluster
