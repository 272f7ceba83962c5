#include "common/link/value_link.hpp"

#include "rdmalib/out_of_memory.hpp"

namespace rfaas::link {
namespace {

constexpr std::size_t most_reads = 8;

/// So that a peer which never stops sending cannot keep the thread.
constexpr unsigned records_per_poll = 4096;

Value lost_in_transit(const std::bad_alloc& error) {
  return Value(wire::TaskFailure{.code = ErrorCode::OutOfMemory, .message = error.what()});
}

}  // namespace

/// The link's connection has the mapping, and so lasts as long as this.
class ValueLink::MappedBlock final : public Block {
 public:
  MappedBlock(base::MutableBytes bytes, std::shared_ptr<ValueLink> link, std::uint64_t loan)
      : Block(bytes), link_(std::move(link)), loan_(loan) {}
  ~MappedBlock() override { link_->give_back(loan_); }
  [[nodiscard]] bool is_mapped() const override { return true; }

 private:
  std::shared_ptr<ValueLink> link_;
  std::uint64_t loan_;
};

void ValueLink::open(std::unique_ptr<rdmalib::Connection> connection) {
  if (failure_) return;
  connection_ = std::move(connection);
  for (const auto& [id, value] : std::exchange(waiting_to_lend_, {})) lend(id, value);
  flush();
}

void ValueLink::fail(std::string reason) {
  if (!failure_) failure_ = std::move(reason);
}

void ValueLink::close(bool keep_loans) {
  fail("it is closed");
  waiting_to_lend_.clear();
  if (connection_ && !connection_->traits().shares_memory) {
    connection_->abandon_output();
    connection_.reset();
  }
  arrivals_.clear();
  if (!keep_loans || !connection_) loans_.clear();
}

void ValueLink::flush(std::uint16_t note) {
  if (!is_open()) return;
  must_flush_ = false;
  try {
    stream_.flush(*connection_, note_ = note);
  } catch (const std::exception& error) {
    fail(error.what());
  }
}

bool ValueLink::needs_polling() const {
  if (!is_open()) return false;
  return !arrivals_.empty() ||
         (connection_->traits().needs_polling && (!loans_.empty() || connection_->has_unsent()));
}

// --- Lending.

void ValueLink::lend(wire::ValueId id, const Value& value) {
  if (failure_) return;
  if (!connection_) {
    waiting_to_lend_.emplace_back(id, value);
    return;
  }
  try {
    const rdmalib::Region* region = value.block()->region_in(connection_->domain());
    if (region == nullptr) throw rdmalib::OutOfMemory("the transport cannot share its memory");
    rdmalib::RemoteAddress address = connection_->expose(*region);
    address.address +=
        static_cast<std::uint64_t>(value.bytes().data() - region->memory().bytes.data());
    loans_.emplace(++loan_count_, value);
    add(wire::OfferRecord{id, loan_count_, value.size(), address});
  } catch (const std::bad_alloc& error) {
    const Value failure = lost_in_transit(error);
    add(wire::ValueRecord{id}, failure.bytes(), true);
  } catch (const std::exception& error) {
    fail(error.what());
  }
}

// --- Borrowing.

void ValueLink::give_back(std::uint64_t loan) {
  if (failure_) return;
  add(wire::ReturnRecord{loan});
  must_flush_ = true;
}

void ValueLink::take_value(const Record& record) {
  base::Bytes bytes = record.body;
  const wire::ValueId id = wire::take<wire::ValueRecord>(bytes).id;
  if (record.header.epoch != epoch_) return;
  if (record.header.flag != 0) {
    owner_.on_value(id, Value(wire::decode<wire::TaskFailure>(bytes)));
  } else if (bytes.size() <= wire::tiny_value) {
    owner_.on_value(id, Value(bytes));
  } else {
    Value value;
    try {
      value = Value(owner_.allocate(bytes.size(), Owner::Urgency::Now), bytes.size());
      std::memcpy(value.block()->bytes().data(), bytes.data(), bytes.size());
    } catch (const std::bad_alloc& error) {
      value = lost_in_transit(error);
    }
    owner_.on_value(id, std::move(value));
  }
}

void ValueLink::take_offer(const Record& record) {
  base::Bytes bytes = record.body;
  const auto offer = wire::take<wire::OfferRecord>(bytes);
  if (offer.size <= wire::inline_value)
    throw Error(ErrorCode::ProtocolError, "an offer is too small");
  if (record.header.epoch != epoch_) {
    give_back(offer.loan);
  } else if (std::byte* mapped =
                 connection_->view(offer.address, offer.size, rdmalib::Access::RemoteRead)) {
    const base::MutableBytes range(mapped, offer.size);
    owner_.on_value(
        offer.id,
        Value(std::make_shared<MappedBlock>(range, shared_from_this(), offer.loan), offer.size));
  } else {
    arrivals_.push_back({offer, epoch_});
  }
}

/// False if there is no room for it yet. Throws OutOfMemory if there will be none.
bool ValueLink::begin_read(Arrival& arrival) {
  auto block = owner_.allocate(arrival.offer.size,
                               reading_ == 0 ? Owner::Urgency::Next : Owner::Urgency::Later);
  if (!block) return false;
  const bool registers = connection_->traits().needs_local_regions;
  const rdmalib::Piece piece{block->bytes().data(), arrival.offer.size,
                             registers ? block->region_in(connection_->domain()) : nullptr};
  arrival.block = std::move(block);
  arrival.ticket = connection_->read({&piece, 1}, arrival.offer.address);
  return true;
}

bool ValueLink::advance_arrivals() {
  bool any = false;
  const auto end = [&](std::size_t place, Value value) {
    const Arrival arrival = std::move(arrivals_[place]);
    arrivals_.erase(arrivals_.begin() + static_cast<std::ptrdiff_t>(place));
    give_back(arrival.offer.loan);
    if (arrival.epoch == epoch_) owner_.on_value(arrival.offer.id, std::move(value));
    any = true;
  };
  while (reading_ < std::min(most_reads, arrivals_.size())) {
    try {
      if (arrivals_[reading_].epoch != epoch_) {
        end(reading_, {});
      } else if (begin_read(arrivals_[reading_])) {
        ++reading_;
        any = true;
      } else {
        break;
      }
    } catch (const std::bad_alloc& error) {
      end(reading_, lost_in_transit(error));
    }
  }
  for (; reading_ != 0 && connection_->completed(arrivals_.front().ticket); --reading_) {
    end(0, Value(arrivals_.front().block, arrivals_.front().offer.size));
  }
  return any;
}

bool ValueLink::poll() {
  if (!is_open()) return false;
  bool any = false;
  try {
    Record record;
    for (unsigned left = records_per_poll; stream_.next(*connection_, record);) {
      any = true;
      if (record.header.kind == wire::RecordKind::Value) {
        take_value(record);
      } else if (record.header.kind == wire::RecordKind::Offer) {
        take_offer(record);
      } else if (record.header.kind == wire::RecordKind::Return) {
        loans_.erase(wire::take<wire::ReturnRecord>(record.body).loan);
      } else {
        owner_.on_record(*this, record);
      }
      if (failure_) return true;
      if (left != 0) --left;
      // A socket is asked again only by the next poll, as the owner has something to do first.
      if (stream_.is_between_messages() && (left == 0 || connection_->traits().needs_polling))
        break;
    }
    if (!arrivals_.empty()) any = advance_arrivals() || any;
    if (must_flush_) flush(note_);
  } catch (const std::exception& error) {
    fail(error.what());
  }
  return any || failure_;
}

}  // namespace rfaas::link
