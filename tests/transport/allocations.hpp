#pragma once

#include <cstddef>

namespace rdmalib::test {

/// How often this thread has called operator new.
std::size_t allocations();

}  // namespace rdmalib::test
