#pragma once

// Marks what librfaas exports. It exports nothing else.
//
// Source code that uses the public names keeps compiling with every later release. Names in a
// `detail` namespace, and macros that start with RFAAS_DETAIL, are not public.
//
// Binaries depend on more: the marked symbols, the layout of every type in these headers, and
// whatever their inline code does. None of that changes while the library's soname stays the same.
// Options structs grow at their ends, and only together with the soname.
#define RFAAS_API __attribute__((visibility("default")))
