#pragma once

#include <algorithm>

#include "common/control/peer.hpp"
#include "common/program/command_line.hpp"

namespace rfaas::cli {

/// --resource-manager and --key-file.
program::CommandLine& add_manager_flags(program::CommandLine& command_line);

/// Those, --json and --csv.
program::CommandLine& add_query_flags(program::CommandLine& command_line);

/// A connection to the resource manager that those flags name, for commands that read its lists.
class ManagerQuery {
 public:
  explicit ManagerQuery(const program::Arguments& arguments);
  ManagerQuery(const settings::Address& address, const std::filesystem::path& key_file);

  /// Throws Error.
  template <class Request>
  typename Request::Reply ask(const Request& request) {
    std::optional<control::Outcome<typename Request::Reply>> outcome;
    peer_->ask(request, [&](auto answer) {
      outcome = std::move(answer);
      loop_.stop();
    });
    while (!outcome) loop_.run();
    if (const auto* error = std::get_if<Error>(&*outcome)) throw Error(*error);
    return std::get<0>(std::move(*outcome));
  }

  /// Keeps the connection alive meanwhile.
  void pause(std::chrono::milliseconds time);

  /// The rows of all pages. Throws Error.
  template <class Request>
  auto list(Request request) {
    decltype(Request::Reply::rows) rows;
    do {
      auto page = ask(request);
      std::ranges::move(page.rows, std::back_inserter(rows));
      request.after = page.next;
    } while (!request.after.empty());
    return rows;
  }

 private:
  control::EventLoop loop_;
  std::unique_ptr<control::Peer> peer_;
};

}  // namespace rfaas::cli
