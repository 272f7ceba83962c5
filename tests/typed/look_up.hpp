#pragma once

#include "tests/end_to_end/fixture.hpp"
#include "tests/typed/typed_library.hpp"

/// The function of that name in typed_library.hpp.
#define TYPED(lease, name) (lease).function<decltype(typed::name)>(#name)
