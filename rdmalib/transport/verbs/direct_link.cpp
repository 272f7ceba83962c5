#include "rdmalib/transport/verbs/direct_link.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <map>

#include "base/os/locks.hpp"

namespace rdmalib::verbs {
namespace {

/// A device is opened once, and stays open as those of rdma_cm do.
ibv_context* open_device(const std::string& name) {
  prepare_process();
  static base::Mutex mutex;
  static auto& open = *new std::map<std::string, ibv_context*>;
  const base::Lock lock(mutex);
  ibv_context*& context = open[name];
  ibv_device_attr unused{};
  if (context != nullptr && ibv_query_device(context, &unused) == 0) return context;

  context = nullptr;  // It was removed, if it was ever there, and may have come back.
  int code = ENODEV;
  ibv_device** const devices = ibv_get_device_list(nullptr);
  for (ibv_device** device = devices; device != nullptr && *device != nullptr; ++device) {
    if (name != ibv_get_device_name(*device)) continue;
    context = ibv_open_device(*device);
    code = errno;
  }
  if (devices != nullptr) ibv_free_device_list(devices);
  if (context == nullptr) throw_error(Cause::Unavailable, "open the RDMA device " + name, code);
  return context;
}

/// On Ethernet each IP address has a GID for each version of RoCE, and only the second is routed.
std::uint8_t gid_index_of(ibv_context* context, const Card& card, int table_size) {
  const bool v4 = card.ip_address.find(':') == std::string::npos;
  ibv_gid wanted{};
  ::inet_pton(AF_INET6, ((v4 ? "::ffff:" : "") + card.ip_address).c_str(), wanted.raw);
  std::optional<std::uint8_t> found;
  for (std::uint32_t index = 0; std::cmp_less(index, std::min(table_size, 256)); ++index) {
    ibv_gid_entry entry{};
    if (ibv_query_gid_ex(context, card.port, index, &entry, 0) != 0 ||
        !std::ranges::equal(entry.gid.raw, wanted.raw)) {
      continue;
    }
    found = static_cast<std::uint8_t>(index);
    if (entry.gid_type == IBV_GID_TYPE_ROCE_V2) break;
  }
  if (found) return *found;
  throw TransportError(Cause::Unavailable,
                       fmt::format("{} has no GID for the address '{}' (name one with {})",
                                   card.name(), card.ip_address, gid_index_setting));
}

/// On a partitioned fabric the first key is often for limited members, no two of which can talk.
std::uint16_t partition_index_of(ibv_context* context, std::uint8_t port) {
  constexpr unsigned full_member = 0x8000;
  __be16 key = 0;
  for (std::uint16_t index = 0; ibv_query_pkey(context, port, index, &key) == 0; ++index) {
    if (ntohs(key) > full_member) return index;
  }
  return 0;
}

}  // namespace

LocalPort::LocalPort(const Card& card, const Settings& settings)
    : context(open_device(card.device)), number(card.port) {
  const ibv_port_attr port = query_port(context, number);
  const bool ethernet = port.link_layer == IBV_LINK_LAYER_ETHERNET;
  if (port.state != IBV_PORT_ACTIVE)
    throw TransportError(Cause::Unavailable, card.name() + " is down");

  const std::optional<unsigned> named = number_setting(settings, gid_index_setting);
  if (named) gid_index = static_cast<std::uint8_t>(*named);
  if (!named && ethernet) gid_index = gid_index_of(context, card, port.gid_tbl_len);
  ibv_gid gid{};
  if (ibv_query_gid(context, number, gid_index, &gid) != 0 || gid.global.interface_id == 0) {
    throw TransportError(Cause::Unavailable,
                         fmt::format("{} has no GID at index {} (see {})", card.name(), gid_index,
                                     gid_index_setting));
  }
  std::memcpy(address.gid.data(), gid.raw, address.gid.size());
  if (!ethernet) partition_index = partition_index_of(context, number);
  address.lid = port.lid;
  address.mtu = static_cast<std::uint8_t>(port.active_mtu);
  address.needs_gid = ethernet || named || (port.flags & IBV_QPF_GRH_REQUIRED) != 0;
  traffic_class = verbs::traffic_class(settings, port);
  service_level =
      static_cast<std::uint8_t>(number_setting(settings, service_level_setting).value_or(0));
}

DirectLink::DirectLink(const LocalPort& port, base::Descriptor socket)
    : port_(port), socket_(std::move(socket)) {
  // A queue pair's number is used again, and packets from its earlier use must not be accepted in
  // the next.
  base::fill_random(std::as_writable_bytes(std::span(&port_.address.first_packet, 1)));
  port_.address.first_packet &= 0xFFFFFF;
}

void DirectLink::modify(ibv_qp_attr& attributes, int mask, std::string_view action) {
  if (const int code = ibv_modify_qp(pair_.get(), &attributes, mask | IBV_QP_STATE); code != 0) {
    throw_error(Cause::Unreachable, action, code);
  }
}

ibv_qp* DirectLink::create_queue_pair(ibv_pd* domain, ibv_qp_init_attr& request) {
  pair_.reset(ibv_create_qp(domain, &request));
  if (!pair_) return nullptr;
  port_.address.number = pair_->qp_num;
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_INIT;
  attributes.port_num = port_.number;
  attributes.pkey_index = port_.partition_index;
  modify(attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS, "start a queue pair");
  return pair_.get();
}

/// Within one InfiniBand subnet, which a GID's first half names, the LID is enough.
ibv_ah_attr DirectLink::path_to(const PairAddress& peer) const {
  const PairAddress& own = port_.address;
  if ((own.lid == 0) != (peer.lid == 0)) {
    throw TransportError(Cause::Unreachable, "one end is on InfiniBand and the other on Ethernet");
  }
  ibv_ah_attr path{};
  path.dlid = peer.lid;
  path.sl = port_.service_level;
  path.port_num = port_.number;
  if (own.needs_gid || peer.needs_gid || port_.traffic_class != 0 ||
      base::load<std::uint64_t>(own.gid.data()) != base::load<std::uint64_t>(peer.gid.data())) {
    path.is_global = 1;
    std::memcpy(path.grh.dgid.raw, peer.gid.data(), peer.gid.size());
    path.grh.sgid_index = port_.gid_index;
    path.grh.hop_limit = 255;
    path.grh.traffic_class = port_.traffic_class;
  }
  return path;
}

void DirectLink::connect_to(const Offer& own, const Introduction& peer) {
  const Offer& theirs = peer.handshake.offer;
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_RTR;
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
  if (own.has_atomics) attributes.qp_access_flags |= IBV_ACCESS_REMOTE_ATOMIC;
  attributes.ah_attr = path_to(peer.address);
  attributes.path_mtu = static_cast<ibv_mtu>(std::min(port_.address.mtu, peer.address.mtu));
  attributes.dest_qp_num = peer.address.number;
  attributes.rq_psn = peer.address.first_packet;
  attributes.max_dest_rd_atomic = std::min(own.reads_answered, theirs.reads_started);
  modify(attributes,
         IBV_QP_ACCESS_FLAGS | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
         "find a path to the peer's card");

  attributes.qp_state = IBV_QPS_RTS;
  attributes.timeout = ack_timeout;
  attributes.retry_cnt = retry_count;
  attributes.rnr_retry = 0;  // Credits rule out a missing receive, so one is an error.
  attributes.sq_psn = port_.address.first_packet;
  attributes.max_rd_atomic = std::min(own.reads_started, theirs.reads_answered);
  modify(attributes,
         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
             IBV_QP_MAX_QP_RD_ATOMIC,
         "make a queue pair ready to send");
}

std::optional<TransportError> DirectLink::consume_events() {
  std::byte any{};
  const auto size = ::recv(socket_.get(), &any, 1, MSG_DONTWAIT);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
  if (size > 0)
    return TransportError(Cause::Protocol, "the peer went on talking after its address");
  return peer_gone();
}

// Unlike closing, this is heard even if a forked child still has the socket.
void DirectLink::disconnect() { ::shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace rdmalib::verbs
