#pragma once

#include "executor/dependencies.hpp"
#include "executor/manager_link.hpp"

/// Variables, preloaded libraries and a wrapper take effect only as a program starts. So an
/// executor that needs any starts again, as the same process and inside the same sandbox.
namespace rfaas::executor {

/// What an executor knows of its lease before it loads the library.
struct LeaseOrder {
  wire::Load load{};
  std::vector<ChosenCopy> dependencies{};
  std::vector<base::Descriptor> descriptors{};
};

/// The variables of `loader` are for the start alone. Throws Error if the program cannot be run.
[[noreturn]] void restart(const ManagerLink& manager, const LeaseOrder& order,
                          const Variables& lease, const Variables& loader);

struct Resumed {
  base::Descriptor manager;
  LeaseOrder order;
};

/// What the program that started again has left to this one, if that is how it began.
std::optional<Resumed> resume();

}  // namespace rfaas::executor
