#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "common/control/event_loop.hpp"
#include "common/settings/address.hpp"

namespace rfaas::cluster {

struct HttpRequest {
  std::string method;  ///< A HEAD comes as a GET.
  std::string target;
  std::string authorization;
  std::string body;
};

struct HttpResponse {
  unsigned status = 200;
  std::string body;
  std::string content_type = "application/json";
  std::vector<std::pair<std::string, std::string>> headers{};

  /// {"error": message}
  static HttpResponse error(unsigned status, std::string_view message);
};

struct HttpLimits {
  std::uint32_t header_size = 8 << 10;
  std::uint64_t body_size = 16 << 10;
  /// At the limit, the connection that has waited longest for a request makes way.
  std::size_t connections = 256;
  /// For a whole request to arrive, counted from the last response, and for a response to leave.
  std::chrono::milliseconds timeout{10'000};
};

/// HTTP/1.1 with Boost.Beast, on the loop's thread.
class HttpServer {
 public:
  /// To be called once, now or later.
  using Respond = std::function<void(HttpResponse)>;
  using Handler = std::function<void(const HttpRequest&, const Respond&)>;

  /// Throws Error if it cannot listen.
  HttpServer(control::EventLoop& loop, const settings::Address& address, Handler handler,
             HttpLimits limits = {});
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  ~HttpServer();

  [[nodiscard]] const settings::Address& address() const;

 private:
  class Listener;
  class Session;

  std::unique_ptr<Listener> listener_;
};

}  // namespace rfaas::cluster
