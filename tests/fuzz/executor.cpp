// The library and the requests that an executor reads, and the replies that it sends a client.

#include "executor/elf.hpp"
#include "executor/request.hpp"
#include "rfaaslib/calls/dispatcher.hpp"
#include "tests/fuzz/decoders.hpp"
#include "tests/fuzz/shm_pair.hpp"

namespace rfaas::fuzz {
namespace {

bool library(Bytes input) {
  std::vector<std::string> names;
  passes(ErrorCode::LibraryNotLoadable, [&] { names = executor::exported_functions(input); });
  require(std::ranges::adjacent_find(names, std::greater_equal<>()) == names.end(),
          "names are sorted, and none comes twice");
  for (const std::string& name : names) {
    require(!name.empty() && name.find('\0') == std::string::npos, "a name is a C string");
    require(as_text(input).find(name) != std::string_view::npos, "a name comes from the file");
  }
  return !names.empty();
}

/// A transport delivers no other sizes.
bool is_message(Bytes input) {
  return input.size() >= rdmalib::head_size && input.size() <= rdmalib::max_message_size;
}

bool add_up_to(std::span<const wire::Range> ranges, std::uint64_t total) {
  for (const wire::Range& range : ranges) {
    if (range.size > total) return false;
    total -= range.size;
  }
  return total == 0;
}

bool request(Bytes input) {
  constexpr std::size_t functions = 3;
  if (!is_message(input)) return false;
  std::vector<std::byte> slot(input.begin(), input.end());
  executor::CheckedRequest parsed;
  try {
    parsed.parse(slot, functions);
  } catch (const rdmalib::TransportError& error) {
    require(error.cause() == rdmalib::TransportError::Cause::Protocol, "nonsense is named so");
    return false;
  }

  wire::Request head = parsed.head();
  if (head.output_ranges == 0) head.read_output(input.data());  // It means nothing then.
  rdmalib::Head written{};
  head.write(written.data());
  require(std::ranges::equal(written, input.first(written.size())), "a head survives a round trip");
  require(head.function < functions || head.function == wire::goodbye, "the function exists");
  require(parsed.input().empty() ? parsed.input_size() == parsed.payload().size()
                                 : add_up_to(parsed.input(), parsed.input_size()),
          "the input is its payload or its ranges");
  require(parsed.output().empty() ? head.capacity <= rdmalib::max_body_size
                                  : add_up_to(parsed.output(), head.capacity),
          "the capacity fits a reply or is that of the output's ranges");
  const std::size_t listed =
      parsed.input().size() + std::max<std::size_t>(parsed.output().size(), 1) - 1;
  require(written.size() + parsed.payload().size() + listed * wire::Range::wire_size == slot.size(),
          "every byte is accounted for");
  return true;
}

/// Answers one real call. The head's last two bytes, which a reply does not use, are the capacity.
bool reply(Bytes input) {
  if (!is_message(input)) return false;
  rdmalib::Head head;
  std::ranges::copy(take(input, head.size()), head.begin());
  std::vector<std::byte> output(rdmalib::load<std::uint16_t>(&head[head.size() - 2]));

  static const rdmalib::MemoryPool pool;
  const auto dispatcher = std::make_shared<detail::Dispatcher>(pool, detail::Log(nullptr));
  dispatcher->watcher().prepare();
  ShmPair pair;
  bool troubled = false;
  detail::Attachment attachment;
  attachment.connection = std::move(pair.near);
  attachment.on_trouble = [&](const std::optional<std::string>& /*reason*/) { troubled = true; };
  detail::Worker& worker = dispatcher->seat(0);
  worker.attach(std::move(attachment));
  dispatcher->set_size(1);
  dispatcher->set_functions({"function"});

  Future call = detail::Dispatcher::start(dispatcher, dispatcher->functions().front(), {}, output,
                                          {}, {.attended = true});
  pair.far->send(head, input);
  const bool ended = call.ready();
  require(ended != troubled, "a reply either ends its call or fails the connection");
  worker.detach([](const detail::Call&, bool) { return Error(ErrorCode::ExecutorLost, "lost"); });
  dispatcher->close();

  try {
    const std::size_t size = call.get();
    require(size <= output.size(), "a result fits its output");
    if (wire::Reply::read(head.data()).status == wire::Status::InBody) {
      require(std::ranges::equal(Bytes(output).first(size), input), "the result is the body");
    }
    return true;
  } catch (const Error& error) {
    require(std::string_view(error.what()).find('\n') == std::string_view::npos,
            "a worker's words stay on one line");
    return false;
  }
}

}  // namespace

std::vector<Decoder> executor_decoders() {
  return {{"executor", "library", library},
          {"executor", "request", request},
          {"executor", "reply", reply}};
}

}  // namespace rfaas::fuzz
