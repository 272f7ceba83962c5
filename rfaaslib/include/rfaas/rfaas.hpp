#pragma once

// Everything that a client program needs. Function libraries include <rfaas/function.hpp> instead.

#include "rfaas/allocator.hpp"
#include "rfaas/call.hpp"
#include "rfaas/client.hpp"
#include "rfaas/data.hpp"
#include "rfaas/error.hpp"
#include "rfaas/lease.hpp"
#include "rfaas/ref.hpp"
