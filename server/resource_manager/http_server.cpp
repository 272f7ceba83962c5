#include "server/resource_manager/http_server.hpp"

#include <fmt/core.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <list>

#include "base/text.hpp"
#include "common/control/io_context.hpp"
#include "common/settings/json.hpp"
#include "rfaas/error.hpp"

namespace rfaas::cluster {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

HttpResponse HttpResponse::error(unsigned status, std::string_view message) {
  return {status, fmt::format("{{\"error\": {}}}\n", settings::json_string(message))};
}

/// One connection. Its pending operation keeps it alive, and `close` ends that.
class HttpServer::Session : public std::enable_shared_from_this<Session> {
 public:
  struct Shared {
    control::EventLoop& loop;
    Handler handler;
    HttpLimits limits;
    std::list<std::shared_ptr<Session>> sessions{};  ///< The one that was idle longest is first.
  };

  Session(Shared& shared, tcp::socket socket)
      : shared_(shared), socket_(std::move(socket)), timer_(std::in_place, shared.loop) {}

  void start() {
    place_ = shared_.sessions.insert(shared_.sessions.end(), shared_from_this());
    read();
  }

  void close() {
    if (!timer_) return;
    const auto self = shared_from_this();
    timer_.reset();
    error_code ignored;
    socket_.close(ignored);
    shared_.sessions.erase(place_);
  }

 private:
  /// Continues with `next`, unless the session has been closed meanwhile.
  auto then(void (Session::*next)(error_code)) {
    return [self = shared_from_this(), next](error_code error, std::size_t /*bytes*/) {
      if (self->timer_) (self.get()->*next)(error);
    };
  }

  void allow(std::chrono::milliseconds time) {
    timer_->at(base::after(time), [this] { close(); });
    shared_.sessions.splice(shared_.sessions.end(), shared_.sessions, place_);
  }

  void read() {
    allow(shared_.limits.timeout);
    parser_.emplace();
    parser_->header_limit(shared_.limits.header_size);
    parser_->body_limit(shared_.limits.body_size);
    http::async_read(socket_, buffer_, *parser_, then(&Session::received));
  }

  void received(error_code error) {
    if (error) {
      refuse(error);
      return;
    }
    auto message = parser_->release();
    head_only_ = message.method() == http::verb::head;
    keep_alive_ = message.keep_alive() && message.version() == 11;
    timer_->cancel();
    const HttpRequest request{
        head_only_ ? "GET" : std::string(message.method_string()), std::string(message.target()),
        std::string(message[http::field::authorization]), std::move(message.body())};
    shared_.handler(request, [weak = weak_from_this()](HttpResponse response) {
      if (const auto self = weak.lock(); self && self->timer_) self->send(std::move(response));
    });
  }

  void refuse(error_code error) {
    head_only_ = false;
    keep_alive_ = false;
    const auto too_large = [](std::string_view what, std::uint64_t limit) {
      return fmt::format("the {} larger than {}", what, base::format_size(limit));
    };
    if (error == http::error::body_limit) {
      send(HttpResponse::error(413, too_large("body is", shared_.limits.body_size)));
    } else if (error == http::error::header_limit || error == http::error::buffer_overflow) {
      send(HttpResponse::error(431, too_large("headers are", shared_.limits.header_size)));
    } else if (error != http::error::end_of_stream &&
               error.category() == make_error_code(http::error::bad_method).category()) {
      send(HttpResponse::error(400, "this is not an HTTP request: " + error.message()));
    } else {
      close();
    }
  }

  void send(HttpResponse response) {
    allow(shared_.limits.timeout);
    response_ = {};
    response_.result(response.status);
    response_.keep_alive(keep_alive_);
    response_.set(http::field::content_type, response.content_type);
    for (const auto& [name, value] : response.headers) response_.set(name, value);
    response_.content_length(response.body.size());
    if (!head_only_) response_.body() = std::move(response.body);
    http::async_write(socket_, response_, then(&Session::sent));
  }

  void sent(error_code error) {
    response_ = {};
    if (error) {
      close();
    } else if (keep_alive_) {
      read();
    } else {
      socket_.shutdown(tcp::socket::shutdown_send, error);
      allow(std::chrono::seconds(1));
      linger(error);
    }
  }

  /// Closing with unread bytes would reset the connection, and the client lose the response.
  void linger(error_code error) {
    if (error) {
      close();
      return;
    }
    buffer_.clear();
    socket_.async_read_some(buffer_.prepare(shared_.limits.header_size), then(&Session::linger));
  }

  Shared& shared_;
  tcp::socket socket_;
  std::optional<control::Timer> timer_;  ///< Empty once it is closed.
  std::list<std::shared_ptr<Session>>::iterator place_;
  boost::beast::flat_buffer buffer_{shared_.limits.header_size + shared_.limits.body_size};
  std::optional<http::request_parser<http::string_body>> parser_;
  http::response<http::string_body> response_;
  bool head_only_ = false;
  bool keep_alive_ = false;
};

class HttpServer::Listener {
 public:
  Listener(control::EventLoop& loop, const settings::Address& address, Handler handler,
           HttpLimits limits)
      : shared_{loop, std::move(handler), limits},
        acceptor_(listen_at(control::io_context_of(loop), address)),
        address_{acceptor_.local_endpoint().address().to_string(),
                 acceptor_.local_endpoint().port()},
        pause_(loop) {
    accept();
  }
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() {
    while (!shared_.sessions.empty()) shared_.sessions.front()->close();
  }

  [[nodiscard]] const settings::Address& address() const { return address_; }

 private:
  static tcp::acceptor listen_at(asio::io_context& context, const settings::Address& address) {
    error_code error;
    for (const auto& candidate : tcp::resolver(context).resolve(
             address.host, std::to_string(address.port), tcp::resolver::numeric_service, error)) {
      try {
        return {context, candidate.endpoint()};
      } catch (const boost::system::system_error& failure) {
        error = failure.code();
        if (error == asio::error::address_in_use) break;
      }
    }
    throw Error(ErrorCode::SystemError,
                fmt::format("cannot serve HTTP on {}: {} (choose another address with --http)",
                            to_string(address), error.message()));
  }

  void accept() {
    acceptor_.async_accept(
        [this, alive = std::weak_ptr(alive_)](error_code error, tcp::socket socket) {
          if (alive.expired()) return;
          if (error) {
            // Out of descriptors or memory: the connection stays in the backlog for now.
            pause_.at(base::after(std::chrono::milliseconds(50)), [this] { accept(); });
            return;
          }
          if (shared_.sessions.size() >= shared_.limits.connections)
            shared_.sessions.front()->close();
          std::make_shared<Session>(shared_, std::move(socket))->start();
          accept();
        });
  }

  Session::Shared shared_;
  tcp::acceptor acceptor_;
  settings::Address address_;
  control::Timer pause_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

HttpServer::HttpServer(control::EventLoop& loop, const settings::Address& address, Handler handler,
                       HttpLimits limits)
    : listener_(std::make_unique<Listener>(loop, address, std::move(handler), limits)) {}

HttpServer::~HttpServer() = default;

const settings::Address& HttpServer::address() const { return listener_->address(); }

}  // namespace rfaas::cluster
