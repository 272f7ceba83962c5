#include "tests/soak/job.hpp"

#include <fmt/core.h>

#include "common/wire/call.hpp"
#include "rfaas/allocator.hpp"

namespace rfaas::soak {
namespace {

constexpr std::size_t guard_size = 8;

/// Mostly small, and otherwise where a payload changes its way of travelling, or large.
std::size_t pick_size(Random& random) {
  const std::size_t draw = random.below(1000);
  if (draw < 900) return random.below(256);
  if (draw < 950) return wire::copy_limit - 8 + random.below(16);
  if (draw < 980) return random.below(rdmalib::max_body_size);
  if (draw < 993) return rdmalib::max_body_size - 32 + random.below(64);
  return random.below(draw < 999 ? 64 << 10 : 1 << 20);
}

std::size_t pick_input_size(Random& random, const Plan& plan) {
  const bool needs_order = plan.act != Act::Answer || plan.tight;
  return std::max(pick_size(random), needs_order ? sizeof(Order) : 0);
}

Order make_order(Random& random, const Plan& plan, std::size_t input_size) {
  std::size_t size = input_size < sizeof(Order) ? input_size : pick_size(random);
  if (plan.act == Act::Dawdle) size += rdmalib::max_body_size;  // So that the output is lent.
  if (plan.tight) ++size;
  return {random.word(), static_cast<std::uint32_t>(size), plan.act, plan.options.retries > 0};
}

std::size_t pick_capacity(Random& random, const Plan& plan, std::size_t result_size) {
  if (plan.tight) return result_size - 1;
  return result_size + (random.one_in(8) ? pick_size(random) : 0);
}

}  // namespace

Block::Block(Random& random, const rdmalib::MemoryPool& pool, std::size_t size) {
  const std::size_t skew = random.one_in(4) ? random.below(16) : 0;
  if (random.one_in(2)) {
    ordinary_.resize(skew + size);
    bytes_ = std::span(ordinary_).subspan(skew);
  } else {
    pooled_ = {pool, skew + size, random.one_in(2) ? call_header_size : 0};
    bytes_ = {pooled_.data() + skew, size};
  }
}

Job::Job(Random& random, const rdmalib::MemoryPool& pool, const Plan& plan)
    : plan_(plan),
      input_size_(pick_input_size(random, plan)),
      order_(make_order(random, plan, input_size_)),
      capacity_(pick_capacity(random, plan, order_.result_size)),
      input_(random, pool, input_size_),
      output_(random, pool, capacity_ + guard_size),
      split_(random.one_in(8)) {
  const base::MutableBytes in = input_.bytes();
  if (in.size() < sizeof order_) {
    write_pattern(in, ~order_.tag);
  } else {
    std::memcpy(in.data(), &order_, sizeof order_);
    write_pattern(in.subspan(sizeof order_), order_.tag);
  }
  write_pattern(output_.bytes().last(guard_size), order_.tag);

  const auto divide = [&](base::MutableBytes bytes, auto& parts) {
    const std::size_t cut = split_ ? random.below(bytes.size() + 1) : bytes.size();
    parts[0] = bytes.first(cut);
    parts[1] = bytes.subspan(cut);
  };
  divide(in, inputs_);
  divide(output_.bytes().first(capacity_), outputs_);
}

Job::~Job() {
  if (!ended_) fail(describe() + " never ended");
  if (abandoned_ && !has_pattern(output_.bytes(), order_.tag)) {
    fail(describe() + " had its output written after it ended");
  }
  if (never_started_ && board().tags[order_.tag % board().tags.size()] == order_.tag) {
    fail(describe() + " ran, though its error said that it had not started");
  }
}

void Job::judge(const std::function<std::size_t()>& outcome) {
  if (std::exchange(ended_, true)) fail(describe() + " ended twice");
  try {
    const std::size_t size = outcome();
    if (!is_right(size)) fail(fmt::format("{} has a wrong result of {} bytes", describe(), size));
    board().correct.fetch_add(1, std::memory_order_relaxed);
  } catch (const Error& error) {
    const auto code = static_cast<unsigned>(error.code());
    if (!is_expected(error)) {
      fail(
          fmt::format("{} ended with the unexpected error {}: {}", describe(), code, error.what()));
    }
    board().errors[code].fetch_add(1, std::memory_order_relaxed);
    const std::string_view message = error.what();
    if (message.ends_with("before it had started")) ++board().withdrawn;
    never_started_ = message.find(" before it ") != std::string_view::npos &&
                     (error.code() == ErrorCode::Timeout || error.code() == ErrorCode::Cancelled);
    abandon();
  } catch (const std::exception& error) {
    fail(fmt::format("{} ended with an untyped error: {}", describe(), error.what()));
  }
}

void Job::abandon() {
  ended_ = abandoned_ = true;
  write_pattern(output_.bytes(), order_.tag);
}

bool Job::is_right(std::size_t size) const {
  return (plan_.act == Act::Answer || plan_.act == Act::Dawdle) && !plan_.tight &&
         size == order_.result_size && has_pattern(output_.bytes().first(size), ~order_.tag) &&
         has_pattern(output_.bytes().last(guard_size), order_.tag);
}

bool Job::is_expected(const Error& error) const {
  switch (error.code()) {
    case ErrorCode::ExecutorLost:
      return board().phase != Phase::Before;
    case ErrorCode::OutputTooSmall:
      return plan_.tight && error.size_needed() == order_.result_size;
    case ErrorCode::FunctionFailed:
      return plan_.act == Act::Throw && std::string_view(error.what()).ends_with("as ordered");
    case ErrorCode::FunctionCrashed:
      return plan_.act == Act::Abort || plan_.act == Act::Exit;
    case ErrorCode::Timeout:
      return plan_.options.timeout.has_value();
    default:
      return error.code() == plan_.cut_short_by;
  }
}

std::string Job::describe() const {
  return fmt::format("a call (act {}, {} bytes in, {} out, room for {}, {}, {} retries)",
                     static_cast<unsigned>(plan_.act), input_size_, order_.result_size, capacity_,
                     split_ ? "in parts" : "whole", plan_.options.retries);
}

bool every_worker_serves(const Lease& lease, Random& random) {
  const Function function = lease.function("checked");
  for (unsigned worker = 0; worker < lease.cores(); ++worker) {
    Job job(random, lease.pool(), {.options = {.worker = worker}});
    job.judge([&] { return function.execute(job.input(), job.output(), job.options()); });
    if (!job.succeeded()) return false;
  }
  return true;
}

}  // namespace rfaas::soak
