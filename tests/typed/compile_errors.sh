#!/bin/bash
# compile_errors.sh COMPILER: what cannot travel is refused at compile time, with the reason.
set -euo pipefail
compiler=$1
root=$(dirname "$0")/../..

# refused WORDS COUNT, with code on stdin: so many assertions fail with these words.
refused() {
  local output found
  if output=$("$compiler" -std=c++20 -fsyntax-only -I"$root"/{base,common,rdmalib,rfaaslib}/include \
    -include rfaas/function.hpp -x c++ - 2>&1); then
    echo "it compiles, and should have said: $1"
    exit 1
  fi
  found=$(grep -c "error: static.*$1" <<<"$output" || true)
  if [ "$found" != "$2" ] || [ "$(grep -c "error: " <<<"$output")" != "$2" ]; then
    printf '%s\nexpected %s errors, each with: %s\n' "$output" "$2" "$1"
    exit 1
  fi
}

refused "a pointer cannot travel" 5 <<'END'
#include <variant>
int parameter(const double*);
const char* result();
int nested(std::vector<std::pair<int, int*>>);
int in_array(std::array<const char*, 2>);
int view_in_variant(std::variant<int, std::string_view>);
RFAAS_EXPORT(parameter);
RFAAS_EXPORT(result);
RFAAS_EXPORT(nested);
RFAAS_EXPORT(in_array);
RFAAS_EXPORT(view_in_variant);
END

refused "this type cannot travel.*specialise rfaas::Encoding" 2 <<'END'
struct Named { std::string name; };
int parameter(const Named&);
std::optional<Named> result();
RFAAS_EXPORT(parameter);
RFAAS_EXPORT(result);
END

refused "cannot write to its caller's values" 2 <<'END'
void reference(int, std::vector<int>&);
void span(std::span<double>);
RFAAS_EXPORT(reference);
RFAAS_EXPORT(span);
END

refused "is not typed: look it up without a signature" 1 <<'END'
#include <rfaas/lease.hpp>
std::size_t scale(std::span<const double>, std::span<const double>);
void look_up(const rfaas::Lease& lease) { (void)lease.function<decltype(scale)>("scale"); }
END
