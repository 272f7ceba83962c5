#include "python/native/request_runner.hpp"

#include <unistd.h>

#include <vector>

namespace rfaas::python {
namespace {

IncomingMessage message_in(const rfaas_argument& argument) {
  return IncomingMessage({static_cast<const std::byte*>(argument.data), argument.size});
}

/// Calls the function on each row of the columns.
void run_chunk(nb::handle function, nb::handle columns, nb::list& results) {
  std::vector<nb::list> lists;
  for (const nb::handle column : columns) lists.push_back(nb::cast<nb::list>(column));
  std::vector<PyObject*> row(lists.size());
  for (std::size_t place = 0, count = lists.at(0).size(); place < count; ++place) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      row[i] = PyList_GetItem(lists[i].ptr(), static_cast<Py_ssize_t>(place));
      if (row[i] == nullptr) nb::raise_python_error();
    }
    results.append(checked(PyObject_Vectorcall(function.ptr(), row.data(), row.size(), nullptr)));
  }
}

}  // namespace

RequestRunner::RequestRunner(nb::handle hooks)
    : loads_(hooks.attr("loads")),
      loads_with_(hooks.attr("loads_with")),
      dumps_(hooks.attr("dumps")),
      describe_(hooks.attr("describe")),
      broken_(hooks.attr("broken")),
      keeps_functions_(nb::cast<bool>(hooks.attr("keeps_functions"))) {}

int RequestRunner::run(rfaas_call& call) {
  if (!broken_.is_none()) return reply(call, MessageKind::Broken, broken_);
  int status = 0;
  try {
    nb::list chunk_results;
    try {
      status = run_task(call, chunk_results);
    } catch (const nb::python_error& error) {
      status = reply(call, MessageKind::Raised, describe_(error.value(), chunk_results));
    }
  } catch (...) {
    borrower_.give_back();
    throw;
  }
  borrower_.give_back();
  return status;
}

int RequestRunner::run_task(rfaas_call& call, nb::list& chunk_results) {
  if (call.arguments == nullptr || call.argument_count == 0) {
    throw std::invalid_argument("it is for rfaas.Executor to call");
  }
  const std::span given(call.arguments, call.argument_count);
  const IncomingMessage request = message_in(given.front());
  nb::list inputs;
  for (const rfaas_argument& argument : given.subspan(1)) {
    const IncomingMessage input = message_in(argument);
    const MessageKind kind = input.head().kind;
    if (kind != MessageKind::Value) return reply(call, kind, input.value(loads_, {}));
    inputs.append(read(input, loads_, false));
  }
  nb::object function = request.head().function_size != 0 ? function_of(request) : nb::object();
  const auto parts =
      nb::cast<nb::tuple>(read(request, given.size() == 1 ? loads_ : loads_with_(inputs), true));
  if (!function.is_valid()) function = parts[2];
  const auto arguments = nb::cast<nb::tuple>(parts[0]);
  if (request.head().kind == MessageKind::Chunk) {
    run_chunk(function, arguments, chunk_results);
    return reply(call, MessageKind::Value, chunk_results);
  }
  const nb::object keywords = parts[1];
  return reply(call, MessageKind::Value,
               checked(PyObject_Call(function.ptr(), arguments.ptr(),
                                     keywords.is_none() ? nullptr : keywords.ptr())));
}

nb::object RequestRunner::read(const IncomingMessage& message, nb::handle loads, bool writable) {
  const bool borrows = message.has_large_buffers() && (!writable || message.head().may_be_changed);
  return message.value(
      loads, borrows ? borrower_.borrow(message, writable) : IncomingMessage::Place{}, writable);
}

nb::object RequestRunner::function_of(const IncomingMessage& request) {
  constexpr std::size_t most_kept = 1024;
  const std::uint64_t id = request.head().function_id;
  if (const auto known = functions_.find(id); known != functions_.end()) return known->second;
  nb::object function = loads_(request.function(), nb::tuple());
  if (functions_.size() == most_kept) functions_.clear();
  if (keeps_functions_) functions_.emplace(id, function);
  return function;
}

int RequestRunner::reply(rfaas_call& call, MessageKind kind, nb::handle value) {
  if (process_.inherited()) ::_exit(0);  // The task has forked, and the output is its parent's.
  const OutgoingMessage message({.kind = kind}, {}, value, dumps_);
  if (message.size() > call.output_capacity && call.grow_output(&call, message.size()) != 0) {
    return 1;
  }
  message.write(static_cast<std::byte*>(call.output));
  call.output_size = message.size();
  return 0;
}

}  // namespace rfaas::python
