#include "server/resource_manager/http_api.hpp"

#include <fmt/core.h>
#include <strings.h>

#include <charconv>

#include "common/control/digest.hpp"
#include "common/control/ids.hpp"
#include "common/reports/cluster_reports.hpp"
#include "common/settings/json.hpp"
#include "common/settings/spelling.hpp"
#include "server/resource_manager/resource_manager.hpp"

namespace rfaas::cluster {
namespace {

using Respond = HttpServer::Respond;

[[noreturn]] void bad_request(const std::string& problem) {
  throw Error(ErrorCode::InvalidArgument, problem);
}

HttpResponse failure(const Error& error) {
  const bool callers =
      error.code() == ErrorCode::InvalidArgument || error.code() == ErrorCode::InvalidSettings;
  return HttpResponse::error(callers ? 400 : 503, error.what());
}

std::string unescape(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '%') {
      plain += text[at] == '+' ? ' ' : text[at];
      continue;
    }
    std::byte byte{};
    if (!control::from_hex(text.substr(at + 1, 2), {&byte, 1})) {
      bad_request(settings::shown(text) +
                  " has a % without two hexadecimal digits; write it as %25");
    }
    plain += static_cast<char>(byte);
    at += 2;
  }
  return plain;
}

struct ApiRequest {
  ResourceManager& manager;
  const RequestTarget& target;
  const std::string& body;
  const Respond& respond;

  [[nodiscard]] std::optional<std::string> parameter(std::string_view name) const {
    const auto found = target.parameters.find(name);
    return found == target.parameters.end() ? std::nullopt : std::optional(found->second);
  }
  [[nodiscard]] std::string node() const {
    std::string name = parameter("node").value_or("");
    if (!settings::is_node_name(name)) bad_request("?node=NAME must give 1 to 255 printable bytes");
    return name;
  }
  void respond_with(std::string_view key, std::string_view json) const {
    respond({200, fmt::format("{{\"{}\": {}}}\n", key, json)});
  }
};

void add(const ApiRequest& call) {
  const auto entry = settings::parse_added_node(call.node(), call.body);
  try {
    call.manager.add(entry);
  } catch (const Error& error) {
    call.respond(HttpResponse::error(409, error.what()));
    return;
  }
  call.respond_with("added", settings::json_string(entry.node));
}

void remove(const ApiRequest& call) {
  std::optional<std::chrono::milliseconds> grace;
  if (const auto typed = call.parameter("grace")) {
    std::uint16_t seconds = 0;
    const auto [end, error] =
        std::from_chars(typed->data(), typed->data() + typed->size(), seconds);
    if (error != std::errc{} || end != typed->data() + typed->size()) {
      bad_request("grace must be whole seconds from 0 to 65535, not " + settings::shown(*typed));
    }
    grace = std::chrono::seconds(seconds);
  }
  if (call.manager.remove(call.node(), grace)) {
    call.respond_with("removed", settings::json_string(call.node()));
  } else {
    call.respond(HttpResponse::error(404, "there is no node " + settings::shown(call.node())));
  }
}

void usage(const ApiRequest& call) {
  const std::string by = call.parameter("by").value_or("lease");
  if (by != "lease" && by != "tenant") bad_request("by must be lease or tenant");
  wire::ListUsage query{.after = call.parameter("after").value_or(""),
                        .by_tenant = by == "tenant",
                        .tenant = call.parameter("tenant").value_or("")};
  if (const auto since = call.parameter("since")) query.since = reports::parse_time(*since);
  if (const auto until = call.parameter("until")) query.until = reports::parse_time(*until);
  call.manager.usage().list(query, [respond = call.respond, by](const auto& outcome) {
    if (const auto* error = std::get_if<Error>(&outcome)) {
      respond(failure(*error));
      return;
    }
    const auto& [rows, next] = std::get<wire::ListUsage::Reply>(outcome);
    respond({200, fmt::format("{{\"{}s\": {}, \"next\": {}}}\n", by,
                              reports::usage_table(rows, by == "tenant").json(),
                              next.empty() ? "null" : settings::json_string(next))});
  });
}

void nodes(const ApiRequest& call) {
  call.respond_with("nodes", reports::node_table(call.manager.nodes()).json());
}

void leases(const ApiRequest& call) {
  call.respond_with("leases", reports::lease_table(call.manager.leases()).json());
}

void health(const ApiRequest& call) { call.respond({200, "ok\n", "text/plain"}); }

void scrape(const ApiRequest& call) {
  call.respond({200, call.manager.metrics(), "text/plain; version=0.0.4; charset=utf-8"});
}

struct ApiRoute {
  std::string method;
  std::string path;
  void (*serve)(const ApiRequest&);
  std::vector<std::string> parameters{};
  bool open = false;  ///< It needs no token.
};

std::vector<ApiRoute> routes() {
  return {{"POST", "/add", add, {"node"}},
          {"POST", "/remove", remove, {"node", "grace"}},
          {"GET", "/nodes", nodes},
          {"GET", "/leases", leases},
          {"GET", "/usage", usage, {"by", "tenant", "since", "until", "after"}},
          {.method = "GET", .path = "/healthz", .serve = health, .open = true},
          {.method = "GET", .path = "/metrics", .serve = scrape, .open = true}};
}

/// Digests are compared, so that the time taken says nothing about the token.
bool has_bearer_token(std::string_view authorization, std::string_view token) {
  constexpr std::string_view scheme = "Bearer ";
  if (authorization.size() <= scheme.size() ||
      ::strncasecmp(authorization.data(), "Bearer ", scheme.size()) != 0) {
    return false;
  }
  const auto digest = [](std::string_view text) {
    return control::sha256(std::as_bytes(std::span(text)));
  };
  return digest(authorization.substr(scheme.size())) == digest(token);
}

HttpResponse with_header(HttpResponse response, std::string name, std::string value) {
  response.headers.emplace_back(std::move(name), std::move(value));
  return response;
}

void check_parameters(const ApiRoute& route, const RequestTarget& target) {
  for (const auto& [name, value] : target.parameters) {
    if (route.open || std::ranges::find(route.parameters, name) != route.parameters.end()) continue;
    bad_request(
        fmt::format("{} has no parameter {}; it takes {}", route.path, settings::shown(name),
                    route.parameters.empty() ? "none" : settings::listed(route.parameters)));
  }
}

}  // namespace

RequestTarget parse_target(std::string_view target) {
  const std::size_t mark = target.find('?');
  RequestTarget parsed{std::string(target.substr(0, mark)), {}};
  std::string_view query = mark == std::string_view::npos ? "" : target.substr(mark + 1);
  while (!query.empty()) {
    const std::string_view pair = query.substr(0, query.find('&'));
    query.remove_prefix(std::min(query.size(), pair.size() + 1));
    if (pair.empty()) continue;
    const std::size_t equals = std::min(pair.find('='), pair.size());
    const std::string name = unescape(pair.substr(0, equals));
    const std::string value = unescape(pair.substr(std::min(equals + 1, pair.size())));
    if (!parsed.parameters.emplace(name, value).second) {
      bad_request("the parameter " + settings::shown(name) + " is there twice");
    }
  }
  return parsed;
}

HttpServer::Handler http_api(ResourceManager& manager) {
  return [&manager, token = manager.http_token(), table = routes()](const HttpRequest& request,
                                                                    const Respond& respond) {
    const std::string path = request.target.substr(0, request.target.find('?'));
    const auto route = std::ranges::find(table, path, &ApiRoute::path);
    if ((route == table.end() || !route->open) && !has_bearer_token(request.authorization, token)) {
      respond(with_header(HttpResponse::error(401,
                                              "send \"Authorization: Bearer TOKEN\", with the "
                                              "token that `rfaas keys token` prints"),
                          "WWW-Authenticate", "Bearer"));
    } else if (route == table.end()) {
      respond(HttpResponse::error(404, "there is no route " + settings::shown(path)));
    } else if (route->method != request.method) {
      respond(with_header(HttpResponse::error(405, path + " takes " + route->method), "Allow",
                          route->method));
    } else {
      try {
        const RequestTarget target = parse_target(request.target);
        check_parameters(*route, target);
        route->serve({manager, target, request.body, respond});
      } catch (const Error& error) {
        respond(failure(error));
      }
    }
  };
}

}  // namespace rfaas::cluster
