// Compiled with each compiler at hand, since a library and its caller may come from different ones.

#include <chrono>
#include <complex>
#include <unordered_map>

#include "rfaas/detail/signature.hpp"
#include "tests/typed/typed_library.hpp"

namespace typed {
namespace {

using rfaas::detail::is_flat;
using rfaas::detail::same_encoding;
using rfaas::detail::signature_text;
using rfaas::detail::type_name;

struct Hidden {
  struct Inner {
    char letters[3];
  };
};

template <class T, unsigned Size>
struct Point {
  T coordinates[Size];
};

static_assert(signature_text<decltype(nothing)> == "()->void");
static_assert(signature_text<decltype(increment)> == "(i64)->i64");
static_assert(signature_text<decltype(store)> == "(i64)->void");
static_assert(signature_text<decltype(describe)> == "(char,str,struct<Step,16,8>,list<f64>)->str");
static_assert(type_name<Everything> ==
              "tuple<map<str,list<optional<custom<Matrix,tuple<u32,list<f64>>>>>>,array<str,2>,"
              "tuple<enum<Colour,i16>,struct<Step,16,8>>,list<bool>>");
static_assert(
    type_name<std::tuple<std::byte, unsigned char, long, long long, float, std::complex<double>>> ==
    "tuple<byte,u8,i64,i64,f32,c128>");
static_assert(type_name<Hidden::Inner> == "struct<Inner,3,1>");
static_assert(type_name<Point<unsigned long, 3>> == "struct<Point[u64;3],24,8>");
static_assert(type_name<std::chrono::milliseconds> == "struct<duration[i64;ratio[1;1000]],8,8>");

static_assert(same_encoding<std::vector<std::string>, std::span<const std::string_view>>);
static_assert(same_encoding<std::map<int, char>, std::unordered_map<int, char>>);
static_assert(!same_encoding<std::chrono::seconds, std::chrono::milliseconds>);
static_assert(!same_encoding<std::vector<std::int64_t>, std::vector<double>>);

// These can be copied trivially, and would then point into another process.
static_assert(!is_flat<std::array<std::string_view, 2>>);
static_assert(!is_flat<std::optional<std::span<const int>>>);

}  // namespace
}  // namespace typed
