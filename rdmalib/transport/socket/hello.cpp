#include "rdmalib/transport/socket/hello.hpp"

#include <algorithm>

namespace rdmalib {
namespace {

constexpr std::uint32_t mark = 0x53614672;  // "rFaS"
constexpr std::size_t version_at = 4;
constexpr std::size_t token_at = 8;
static_assert(token_at + sizeof(Token) == sizeof(Hello));

}  // namespace

Hello make_hello(const Token& token, std::uint32_t version) {
  Hello hello{};
  base::store(hello.data(), mark);
  base::store(&hello[version_at], version);
  std::ranges::copy(token, &hello[token_at]);
  return hello;
}

HelloAnswer judge(const Hello& hello, const Token& token) {
  if (base::load<std::uint32_t>(hello.data()) != mark) return HelloAnswer::Stranger;
  Token shown{};
  std::copy_n(&hello[token_at], shown.size(), shown.begin());
  if (!same_token(shown, token)) return HelloAnswer::WrongToken;
  const bool same_version =
      base::load<std::uint32_t>(&hello[version_at]) == socket_protocol_version;
  return same_version ? HelloAnswer::Welcome : HelloAnswer::WrongVersion;
}

}  // namespace rdmalib
