#pragma once

#include <algorithm>

#include "common/control/peer.hpp"
#include "common/program/command_line.hpp"

namespace rfaas::cli {

/// --resource-manager, --key-file, --json and --csv.
program::CommandLine& add_query_flags(program::CommandLine& command_line);

/// A connection to the resource manager that those flags name, for commands that read its lists.
class ManagerQuery {
 public:
  explicit ManagerQuery(const program::Arguments& arguments);
  ManagerQuery(const settings::Address& address, const std::filesystem::path& key_file);

  /// The rows of all pages. Throws Error.
  template <class Request>
  auto list(Request request) {
    using Page = typename Request::Reply;
    decltype(Page::rows) rows;
    do {
      std::optional<control::Outcome<Page>> outcome;
      peer_->ask(request, [&](control::Outcome<Page> answer) {
        outcome = std::move(answer);
        loop_.stop();
      });
      while (!outcome) loop_.run();
      if (const auto* error = std::get_if<Error>(&*outcome)) throw Error(*error);
      auto& page = std::get<Page>(*outcome);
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
