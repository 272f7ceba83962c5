#pragma once

#include "common/settings/address.hpp"

namespace rfaas::control {

using settings::Address;
using settings::parse_address;

}  // namespace rfaas::control
