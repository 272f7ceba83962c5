#pragma once

#include <cstddef>

#include "rfaas/lease.hpp"

namespace rfaas::detail {

/// Room for the descriptors of some workers' connections. Once this process's workers could take a
/// quarter of the soft limit that it started with, that limit is raised by what they need, as far
/// as the hard one allows. A small program thus keeps the limit that it chose, for select's sake.
class DescriptorReserve {
 public:
  DescriptorReserve(std::size_t workers, Transport transport);
  DescriptorReserve(const DescriptorReserve&) = delete;
  DescriptorReserve& operator=(const DescriptorReserve&) = delete;
  ~DescriptorReserve();

 private:
  std::size_t descriptors_;
};

}  // namespace rfaas::detail
