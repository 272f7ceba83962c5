#include "common/link/record_stream.hpp"

#include <algorithm>

namespace rfaas::link {
namespace {

/// A buffer that a burst has grown past this is given back once it is empty.
constexpr std::size_t kept_capacity = std::size_t{1} << 20;

[[noreturn]] void throw_bad_stream(const char* fault) {
  throw Error(ErrorCode::ProtocolError, std::string("a link has carried ") + fault);
}

std::size_t whole_size(const wire::RecordHeader& header) {
  if (header.size > wire::max_record_size) throw_bad_stream("a record that is too large");
  return sizeof header + base::round_up(header.size, 8);
}

}  // namespace

void RecordStream::make_room(std::size_t size) {
  if (begin_ != 0) std::memmove(output_.data(), output_.data() + begin_, unsent());
  end_ -= std::exchange(begin_, 0);
  if (2 * (end_ + size) > output_.size()) output_.resize(2 * (end_ + size) + 256);
}

void RecordStream::flush(rdmalib::Connection& connection, std::uint16_t note) {
  note_ = note;
  due_ = unsent();
  send_due(connection);
}

void RecordStream::send_message(rdmalib::Connection& connection, std::size_t size) {
  const Prefix prefix{static_cast<std::uint16_t>(size), received_, note_};
  const std::byte* bytes = output_.data() + begin_;
  const std::size_t first = std::min(size, bytes_in_head);
  rdmalib::Head head{};
  std::memcpy(head.data(), &prefix, sizeof prefix);
  for (std::size_t at = 0; at < first; at += 8)
    std::memcpy(&head[sizeof prefix + at], bytes + at, 8);
  connection.send(head, {bytes + first, size - first});
  ++sent_;
  credited_ = received_;
  begin_ += size;
  due_ -= size;
}

void RecordStream::send_due(rdmalib::Connection& connection) {
  while (due_ != 0 && outstanding() < window) {
    send_message(connection, std::min(due_, bytes_in_head + rdmalib::max_body_size));
  }
  if (begin_ != end_) return;
  begin_ = end_ = 0;
  if (output_.size() > kept_capacity) output_ = std::vector<std::byte>();
}

bool RecordStream::receive(rdmalib::Connection& connection) {
  if (due_ != 0) send_due(connection);
  if (static_cast<std::uint16_t>(received_ - credited_) >= credits_per_message &&
      outstanding() < rdmalib::ring_slots) {
    send_message(connection, 0);
  }
  base::Bytes message = connection.poll();
  if (message.empty()) return false;
  const auto prefix = wire::take<Prefix>(message);
  if (prefix.size > message.size() || prefix.size % 8 != 0) throw_bad_stream("a bad size");
  if (static_cast<std::uint16_t>(prefix.consumed - acknowledged_) > outstanding()) {
    throw_bad_stream("credit for messages that were never sent");
  }
  acknowledged_ = prefix.consumed;
  if (prefix.size != 0) peers_note_ = prefix.note;
  ++received_;
  input_ = message.first(prefix.size);
  return true;
}

/// Moves input to the record that spans messages, and returns whether that is whole.
bool RecordStream::assemble(Record& record) {
  const auto move_input = [this](std::size_t wanted) {
    const base::Bytes more = input_.first(std::min(wanted, input_.size()));
    partial_.insert(partial_.end(), more.begin(), more.end());
    input_ = input_.subspan(more.size());
  };
  if (partial_.empty()) move_input(sizeof record.header);
  base::Bytes start = partial_;
  record.header = wire::take<wire::RecordHeader>(start);
  const std::size_t size = whole_size(record.header);
  move_input(size - partial_.size());
  if (partial_.size() < size) return false;
  record.body = base::Bytes(partial_).subspan(sizeof record.header, record.header.size);
  return partial_is_whole_ = true;
}

bool RecordStream::next(rdmalib::Connection& connection, Record& record) {
  if (partial_is_whole_) [[unlikely]] {
    partial_is_whole_ = false;
    partial_.clear();
    if (partial_.capacity() > kept_capacity) partial_.shrink_to_fit();
  }
  while (!input_.empty() || receive(connection)) {
    if (input_.empty()) continue;
    if (partial_.empty()) {
      base::Bytes rest = input_;
      record.header = wire::take<wire::RecordHeader>(rest);
      if (const std::size_t size = whole_size(record.header); size <= input_.size()) {
        record.body = rest.first(record.header.size);
        input_ = input_.subspan(size);
        return true;
      }
    }
    if (assemble(record)) return true;
  }
  return false;
}

}  // namespace rfaas::link
