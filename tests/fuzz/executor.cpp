// The library and the requests that an executor reads, and the replies that it sends a client.

#include "common/loader/elf.hpp"
#include "common/loader/search.hpp"
#include "executor/request.hpp"
#include "rfaaslib/calls/lane.hpp"
#include "tests/fuzz/decoders.hpp"
#include "tests/fuzz/shm_pair.hpp"

namespace rfaas::fuzz {
namespace {

bool library(Bytes input) {
  std::vector<std::string> names;
  passes(ErrorCode::LibraryNotLoadable, [&] { names = loader::symbols_of(input).functions; });
  require(std::ranges::adjacent_find(names, std::greater_equal<>()) == names.end(),
          "names are sorted, and none comes twice");
  for (const std::string& name : names) {
    require(!name.empty() && name.find('\0') == std::string::npos, "a name is a C string");
    require(as_text(input).find(name) != std::string_view::npos, "a name comes from the file");
  }
  return !names.empty();
}

bool dependencies(Bytes input) {
  loader::LibraryInfo info;
  const bool accepted =
      passes(ErrorCode::LibraryNotLoadable, [&] { info = loader::identify(input); });
  require(!accepted || (!info.build.id.empty() && info.build.size == input.size()),
          "a build has an id");
  require(info.needed.size() <= wire::max_dependencies, "dependencies are few");
  for (const std::string& name : info.needed) {
    require(as_text(input).find(name) != std::string_view::npos, "a name comes from the file");
  }
  return accepted;
}

bool loader_listing(Bytes input) {
  const loader::Locations found = loader::parse_listing(as_text(input));
  for (const auto& [name, path] : found) {
    require(!name.empty() && (name + path).find('\n') == std::string::npos, "an entry is one line");
    require(as_text(input).find(path) != std::string_view::npos, "a path comes from the listing");
  }
  return !found.empty();
}

/// A transport delivers no other sizes.
bool is_message(Bytes input) {
  return input.size() >= rdmalib::head_size && input.size() <= rdmalib::max_message_size;
}

bool add_up_to(std::span<const executor::Part> parts, std::uint64_t total) {
  for (const executor::Part& part : parts) {
    if (part.size > total) return false;
    total -= part.size;
  }
  return total == 0;
}

/// The bytes that these arguments take of a body, when the first one's header is in the head.
std::size_t encoded_size(std::span<const executor::Part> parts) {
  std::size_t size = (parts.size() - 1) * sizeof(std::uint64_t);
  for (const executor::Part& part : parts) {
    if (part.source == wire::Source::Inline) size += part.size;
    if (part.source == wire::Source::Range) size += wire::address_size;
  }
  return size;
}

void check_request(const wire::Request& head, const executor::CheckedRequest& parsed, Bytes body) {
  require(add_up_to(parsed.input(), parsed.input_size()), "the input is its arguments");
  require(parsed.output().empty() ? head.capacity <= rdmalib::max_body_size
                                  : add_up_to(parsed.output(), head.capacity),
          "the capacity fits a reply or is that of the output's ranges");
  for (const executor::Part& part : parsed.input()) {
    require(part.source != wire::Source::Inline ||
                base::fits(static_cast<std::uint64_t>(part.bytes - body.data()), part.size,
                           body.size()),
            "inline bytes lie in the body");
    require(part.source != wire::Source::Written || part.size <= wire::input_buffer_size,
            "written bytes lie in the input buffer");
  }
  const std::size_t listed = std::max<std::size_t>(parsed.output().size(), 1) - 1;
  require(encoded_size(parsed.input()) + listed * wire::range_size == body.size(),
          "every byte is accounted for");
}

bool request(Bytes input) {
  constexpr std::size_t functions = 3;
  if (!is_message(input)) return false;
  const wire::Request head = wire::Request::read(input.data());
  require(std::ranges::equal(head.head(), take(input, rdmalib::head_size)),
          "a head survives a round trip");
  std::vector<std::byte> slot(input.size() + 1);
  const base::MutableBytes body(slot.data(), input.size());
  std::ranges::copy(input, body.begin());
  const bool plain = executor::CheckedRequest::is_plain(head, body, functions);
  try {
    const executor::CheckedRequest parsed(head, body, functions);
    require(head.function < functions || head.operation == wire::Operation::Migrate ||
                head.operation == wire::Operation::Goodbye,
            "the function exists");
    require(!plain || (parsed.input().size() == 1 && parsed.input()[0].bytes == body.data() &&
                       parsed.input_size() == body.size() && parsed.output().empty()),
            "the short way reads a plain call as the long one does");
    check_request(head, parsed, body);
    return true;
  } catch (const rdmalib::TransportError& error) {
    require(error.cause() == rdmalib::TransportError::Cause::Protocol, "nonsense is named so");
    require(!plain, "the short way takes nothing that the long one refuses");
    return false;
  }
}

/// Answers one real call. The head's last two bytes, which a reply does not use, are the capacity.
bool reply(Bytes input) {
  if (!is_message(input)) return false;
  const Bytes body = input.subspan(rdmalib::head_size);
  std::vector<std::byte> output(base::load<std::uint16_t>(&input[rdmalib::head_size - 2]));

  static const rdmalib::MemoryPool pool;
  ShmPair pair;
  detail::Callee callee{"function"};
  detail::Call call;
  call.callee = &callee;
  call.payload.assign({}, output);
  if (call.payload.needs_examining(false)) {
    call.payload.examine(false);
    call.payload.large()->destination = pair.near->domain().shared_from_this();
    call.payload.prepare(pool);
  }
  detail::Lane lane;
  lane.open(std::move(pair.near));
  lane.send(call);

  detail::Lane::Outcome outcome;
  try {
    outcome = lane.accept(input);
  } catch (const rdmalib::TransportError&) {
    require(lane.in_flight() == 1, "a reply that fails the connection leaves its call in flight");
    return false;
  }
  require(outcome.call == &call && lane.in_flight() == 0, "any other reply answers the call");
  if (call.error) {
    require(std::string_view(call.error->what()).find('\n') == std::string_view::npos,
            "a worker's words stay on one line");
  }
  if (call.error || outcome.withdrawn) return false;

  const std::size_t size = call.state.result_size;
  require(size <= output.size(), "a result fits its output");
  if (call.payload.large() != nullptr) call.payload.finish(size);
  if (wire::Reply::read(input.data()).status == wire::Status::InBody) {
    require(std::ranges::equal(Bytes(output).first(size), body), "the result is the body");
  }
  return true;
}

}  // namespace

std::vector<Decoder> executor_decoders() {
  return {{"executor", "library", library},
          {"executor", "dependencies", dependencies},
          {"executor", "loader_listing", loader_listing},
          {"executor", "request", request},
          {"executor", "reply", reply}};
}

}  // namespace rfaas::fuzz
