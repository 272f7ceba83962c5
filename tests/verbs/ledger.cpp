#include "tests/verbs/ledger.hpp"

#include <endian.h>

#include <algorithm>
#include <span>
#include <string_view>

#include "rdmalib/transport/verbs/layout.hpp"

namespace rdmalib::verbs::test {
namespace {

std::span<const ibv_sge> entries_of(const ibv_send_wr& request) {
  return {request.sg_list, static_cast<std::size_t>(request.num_sge)};
}

bool has_flag(const ibv_send_wr& request, unsigned flag) {
  return (request.send_flags & flag) != 0;
}

bool is_atomic(const ibv_send_wr& request) {
  return request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
         request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

}  // namespace

bool Ledger::require(bool condition, Fault fault) {
  if (!condition) faults.insert(fault);
  return condition;
}

const Ledger::Registered* Ledger::region_of(const ibv_sge& entry) const {
  const auto found = regions.find(entry.lkey);
  const bool inside = found != regions.end() && base::fits(entry.addr - found->second.start,
                                                           entry.length, found->second.size);
  return inside ? &found->second : nullptr;
}

/// Covers the whole of any message, and both ends of a larger transfer.
std::uint64_t Ledger::digest_of(const Request& request) const {
  std::uint64_t digest = 0;
  for (const ibv_sge& entry : std::span(request.entries).first(request.lent)) {
    if (region_of(entry) == nullptr) return 0;
    const std::string_view bytes(reinterpret_cast<const char*>(entry.addr), entry.length);
    const std::size_t half = std::min((bytes.size() + 1) / 2, slot_size / 2);
    for (const std::string_view end : {bytes.substr(0, half), bytes.substr(bytes.size() - half)}) {
      digest = digest * 31 + std::hash<std::string_view>{}(end);
    }
  }
  return digest;
}

bool Ledger::check_entries(const Pair& pair, const ibv_send_wr& request) {
  const bool is_read = request.opcode == IBV_WR_RDMA_READ;
  const bool is_inline = has_flag(request, IBV_SEND_INLINE);
  std::uint64_t size = 0;
  for (const ibv_sge& entry : entries_of(request)) {
    size += entry.length;
    if (!require(entry.length != 0, Fault::EmptyScatterEntry)) return false;
    if (is_inline) continue;
    const Registered* region = region_of(entry);
    if (!require(region != nullptr, Fault::UnregisteredBuffer) ||
        !require(!is_read || !profile.iwarp || (region->flags & IBV_ACCESS_REMOTE_WRITE) != 0,
                 Fault::ReadSinkNotRemotelyWritable)) {
      return false;
    }
  }
  const std::uint32_t inline_room = is_read || is_atomic(request) ? 0 : pair.cap.max_inline_data;
  return require(entries_of(request).size() <= pair.cap.max_send_sge &&
                     (!is_read || request.num_sge <= profile.max_sge_rd),
                 Fault::TooManyScatterEntries) &&
         require(size <= profile.max_msg_sz, Fault::MessageTooLarge) &&
         require(!is_inline || size <= inline_room, Fault::InlineTooLarge);
}

bool Ledger::check_opcode(const ibv_send_wr& request) {
  if (is_atomic(request)) {
    return require(profile.atomics, Fault::AtomicUnsupported) &&
           require(request.wr.atomic.remote_addr % word_size == 0, Fault::AtomicMisaligned);
  }
  const bool has_immediate =
      request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM || request.opcode == IBV_WR_SEND_WITH_IMM;
  return require(!has_immediate || !profile.iwarp, Fault::ImmediateUnsupported);
}

void Ledger::record(Pair& pair, const ibv_send_wr& request) {
  Request& kept = pair.requests[pair.posted++ % pair.requests.size()];
  const bool lends = !has_flag(request, IBV_SEND_INLINE) && !is_atomic(request) &&
                     request.opcode != IBV_WR_RDMA_READ;
  kept.signalled = has_flag(request, IBV_SEND_SIGNALED);
  kept.lent = lends ? std::min(entries_of(request).size(), kept.entries.size()) : 0;
  std::copy_n(request.sg_list, kept.lent, kept.entries.begin());
  kept.digest = digest_of(kept);
  pair.unsignalled = kept.signalled ? 0 : pair.unsignalled + 1;
  require(2 * pair.unsignalled < pair.cap.max_send_wr, Fault::TooFewSignals);

  ++counts.requests;
  if (kept.signalled) ++counts.signalled;
  if (has_flag(request, IBV_SEND_INLINE)) ++counts.inlined;
  if (has_flag(request, IBV_SEND_FENCE)) ++counts.fenced;
}

bool Ledger::admit(Pair& pair, const ibv_send_wr& request) {
  const bool valid =
      require(!pair.must_listen, Fault::PassiveSideSpokeFirst) &&
      require(pair.posted - pair.freed < pair.cap.max_send_wr, Fault::SendQueueOverflow) &&
      check_opcode(request) && check_entries(pair, request);
  if (valid) record(pair, request);
  return valid;
}

bool Ledger::admit(Pair& pair, const ibv_recv_wr& request) {
  const bool valid = require(request.num_sge != 0 || !profile.iwarp, Fault::ReceiveWithoutBuffer) &&
                     require(pair.receives < pair.cap.max_recv_wr, Fault::ReceiveQueueOverflow);
  if (valid) ++pair.receives;
  return valid;
}

void Ledger::complete(ibv_wc& completion) {
  if (completion.status != IBV_WC_SUCCESS) {
    completion.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
    completion.wc_flags = IBV_WC_WITH_IMM;
    completion.byte_len = head_size;
    completion.imm_data = htobe32(head_size);
    return;
  }
  Pair& pair = pairs.at(completion.qp_num);
  if ((completion.opcode & IBV_WC_RECV) != 0) {
    --pair.receives;
    pair.must_listen = false;
    return;
  }
  while (pair.freed != pair.posted) {
    const Request& request = pair.requests[pair.freed++ % pair.requests.size()];
    require(digest_of(request) == request.digest, Fault::BufferChangedInFlight);
    if (request.signalled) break;
  }
}

}  // namespace rdmalib::verbs::test
