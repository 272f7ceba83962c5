#pragma once

#include <span>
#include <vector>

#include "base/bytes.hpp"
#include "rfaas/function.h"

namespace rfaas::executor {

/// Finds the arguments of a TypedCall, whose input is these blocks in a row. False if the list at
/// its start does not account for every byte, or if an argument is not all in one block.
bool list_arguments(std::span<const base::Bytes> blocks, std::vector<rfaas_argument>& arguments);

}  // namespace rfaas::executor
