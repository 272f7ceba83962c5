#pragma once

#include "python/native/message.hpp"
#include "rdmalib/memory_pool.hpp"
#include "rfaas/ref.hpp"

/// A pool's values that stay with its workers. Each is a message. _refs.py has the rest.
namespace rfaas::python {

class StoredValue {
 public:
  StoredValue(detail::UntypedRef ref, const rdmalib::MemoryPool& memory)
      : ref_(std::move(ref)), memory_(memory) {}

  [[nodiscard]] const detail::UntypedRef& ref() const { return ref_; }

  /// Among the values that exist.
  [[nodiscard]] std::uintptr_t id() const;

  /// Whether its task has ended. Throws what a signal's handler raises.
  [[nodiscard]] bool wait(std::optional<double> timeout) const;

  /// Returns the name of the message's kind, and a copy of its value. Throws Error.
  [[nodiscard]] nb::tuple fetch(nb::handle loads) const;

 private:
  detail::UntypedRef ref_;
  rdmalib::MemoryPool memory_;
};

class ValueGraph {
 public:
  ValueGraph(const Function& runner, const rdmalib::MemoryPool& memory, const CallOptions& options)
      : runner_(runner), memory_(memory), options_(options) {}

  [[nodiscard]] StoredValue put(nb::handle value, nb::handle dumps) const;

  /// `dumps` adds the StoredValues that it meets in `task` to `inputs`.
  [[nodiscard]] StoredValue submit(const nb::tuple& task, bool is_chunk, nb::handle dumps,
                                   const nb::list& inputs) const;

  /// False if its task has ended. Otherwise it must be kept until `collect` has returned its id.
  [[nodiscard]] bool watch(const StoredValue& value) const;

  /// Waits for some watched tasks to end. Returns none once the lease has ended.
  [[nodiscard]] std::vector<std::uintptr_t> collect() const;

 private:
  Function runner_;
  rdmalib::MemoryPool memory_;
  CallOptions options_;
};

}  // namespace rfaas::python
