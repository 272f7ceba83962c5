#include "common/control/tls.hpp"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <array>

#include "base/text.hpp"
#include "rfaas/error.hpp"

namespace rfaas::control {
namespace {

std::string openssl_reason() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  return reason != nullptr ? reason : "no reason given";
}

void require(bool succeeded) {
  if (!succeeded) throw Error(ErrorCode::SystemError, "cannot set up TLS: " + openssl_reason());
}

SSL_SESSION* session_for(SSL* ssl, const Secret& secret) {
  constexpr std::array<unsigned char, 2> aes_128_gcm_sha256{0x13, 0x01};
  SSL_SESSION* session = SSL_SESSION_new();
  if (session != nullptr &&
      SSL_SESSION_set1_master_key(session, reinterpret_cast<const unsigned char*>(secret.data()),
                                  secret.size()) == 1 &&
      SSL_SESSION_set_cipher(session, SSL_CIPHER_find(ssl, aes_128_gcm_sha256.data())) == 1 &&
      SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION) == 1) {
    return session;
  }
  SSL_SESSION_free(session);
  return nullptr;
}

/// Made once, and never freed: a client in a static variable may outlive any destructor.
SSL_CTX* shared_context() {
  static SSL_CTX* const context = [] {
    require(OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr) == 1);
    SSL_CTX* made = SSL_CTX_new(TLS_method());
    require(made != nullptr && SSL_CTX_set_min_proto_version(made, TLS1_3_VERSION) == 1 &&
            SSL_CTX_set_ciphersuites(made, "TLS_AES_128_GCM_SHA256") == 1 &&
            SSL_CTX_set_num_tickets(made, 0) == 1);
    SSL_CTX_set_options(made, SSL_OP_NO_TICKET);
    SSL_CTX_clear_options(made, SSL_OP_ENABLE_MIDDLEBOX_COMPAT | SSL_OP_ALLOW_NO_DHE_KEX);
    SSL_CTX_set_session_cache_mode(made, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(made, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ENABLE_PARTIAL_WRITE |
                               SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    return made;
  }();
  return context;
}

class TlsStream final : public Stream {
 public:
  TlsStream(base::Descriptor socket, Credential credential) : TlsStream(std::move(socket)) {
    credential_ = std::move(credential);
    // No authority is trusted, so a server that offers a certificate instead of the key fails.
    SSL_set_verify(ssl_.get(), SSL_VERIFY_PEER, nullptr);
    SSL_set_psk_use_session_callback(ssl_.get(), offer_key);
    SSL_set_connect_state(ssl_.get());
  }

  TlsStream(base::Descriptor socket, SecretLookup lookup) : TlsStream(std::move(socket)) {
    lookup_ = std::move(lookup);
    SSL_set_psk_find_session_callback(ssl_.get(), find_key);
    SSL_set_accept_state(ssl_.get());
  }

  Handshake advance_handshake() override {
    ERR_clear_error();
    const int status = SSL_get_error(ssl_.get(), SSL_do_handshake(ssl_.get()));
    if (status == SSL_ERROR_WANT_READ) return Handshake::WantsRead;
    if (status == SSL_ERROR_WANT_WRITE) return Handshake::WantsWrite;
    if (status != SSL_ERROR_NONE) throw handshake_error();
    if (SSL_session_reused(ssl_.get()) != 1) {
      throw Error(ErrorCode::AccessDenied, "it did not prove that it has the key");
    }
    return Handshake::Done;
  }

  [[nodiscard]] std::string identity() const override { return credential_.identity; }

  std::size_t read(base::MutableBytes into) override {
    ERR_clear_error();
    std::size_t size = 0;
    return SSL_read_ex(ssl_.get(), into.data(), into.size(), &size) == 1 ? size : not_ready();
  }

  std::size_t write(base::Bytes bytes) override {
    ERR_clear_error();
    std::size_t size = 0;
    return SSL_write_ex(ssl_.get(), bytes.data(), bytes.size(), &size) == 1 ? size : not_ready();
  }

 private:
  explicit TlsStream(base::Descriptor socket)
      : Stream(std::move(socket)), ssl_(SSL_new(shared_context()), SSL_free) {
    require(ssl_ != nullptr);
    BIO* bio = BIO_new(socket_method());
    require(bio != nullptr);
    BIO_set_data(bio, this);
    BIO_set_init(bio, 1);
    SSL_set_bio(ssl_.get(), bio, bio);
  }

  /// OpenSSL's own socket BIO would raise SIGPIPE in the user's program.
  static const BIO_METHOD* socket_method() {
    static const BIO_METHOD* const method = [] {
      BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "rfaas socket");
      require(made != nullptr);
      BIO_meth_set_read_ex(made, [](BIO* bio, char* data, std::size_t size, std::size_t* moved) {
        return transfer(bio, BIO_FLAGS_READ, *moved, [&](TlsStream& self) {
          return self.Stream::read(std::as_writable_bytes(std::span(data, size)));
        });
      });
      BIO_meth_set_write_ex(made,
                            [](BIO* bio, const char* data, std::size_t size, std::size_t* moved) {
                              return transfer(bio, BIO_FLAGS_WRITE, *moved, [&](TlsStream& self) {
                                return self.Stream::write(std::as_bytes(std::span(data, size)));
                              });
                            });
      BIO_meth_set_ctrl(
          made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
      return made;
    }();
    return method;
  }

  template <class Move>
  static int transfer(BIO* bio, int direction, std::size_t& moved, Move move) {
    auto& self = *static_cast<TlsStream*>(BIO_get_data(bio));
    BIO_clear_retry_flags(bio);
    try {
      moved = move(self);
      if (moved > 0) return 1;
      BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
    } catch (const Error& error) {
      self.failure_ = error;
    }
    return 0;
  }

  static TlsStream& owner_of(SSL* ssl) {
    return *static_cast<TlsStream*>(BIO_get_data(SSL_get_rbio(ssl)));
  }

  static int offer_key(SSL* ssl, const EVP_MD* /*digest*/, const unsigned char** identity,
                       std::size_t* size, SSL_SESSION** session) {
    const Credential& credential = owner_of(ssl).credential_;
    *identity = reinterpret_cast<const unsigned char*>(credential.identity.data());
    *size = credential.identity.size();
    *session = session_for(ssl, credential.secret);
    return *session != nullptr ? 1 : 0;
  }

  /// A stranger is checked against a random secret, so that it cannot tell which names exist.
  /// OpenSSL stops at the first identity that gets a session, so that is the one it verifies.
  static int find_key(SSL* ssl, const unsigned char* identity, std::size_t size,
                      SSL_SESSION** session) {
    TlsStream& self = owner_of(ssl);
    try {
      self.credential_.identity.assign(reinterpret_cast<const char*>(identity), size);
      Secret decoy{};
      base::fill_random(decoy);
      *session = session_for(ssl, self.lookup_(self.credential_.identity).value_or(decoy));
      return *session != nullptr ? 1 : 0;
    } catch (const std::exception& error) {
      self.failure_ = Error(ErrorCode::AccessDenied, error.what());
      return 0;
    }
  }

  [[nodiscard]] Error handshake_error() const {
    if (failure_) return *failure_;
    const int reason = ERR_GET_REASON(ERR_peek_error());
    const std::string who = base::printable(tenant_of(credential_.identity).substr(0, 64));
    if (reason == SSL_R_BINDER_DOES_NOT_VERIFY) {
      return {ErrorCode::AccessDenied, fmt::format("it has no valid key for '{}'", who)};
    }
    if (reason != SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER &&
        reason != SSL_R_TLSV1_ALERT_DECRYPT_ERROR) {
      return {ErrorCode::ProtocolError,
              fmt::format("it does not speak the rFaaS control protocol (TLS says: {})",
                          openssl_reason())};
    }
    if (credential_.identity == owner_identity) {
      return {ErrorCode::AccessDenied,
              "it refused the key (use a copy of the server's key file, and name it with "
              "RFAAS_KEY_FILE)"};
    }
    return {ErrorCode::AccessDenied,
            fmt::format("it refused the key of the tenant '{}' (the key is wrong or revoked, or "
                        "the node has no sandbox and admits only its owner)",
                        who)};
  }

  [[nodiscard]] std::size_t not_ready() const {
    const int status = SSL_get_error(ssl_.get(), 0);
    if (status == SSL_ERROR_WANT_READ || status == SSL_ERROR_WANT_WRITE) return 0;
    if (failure_) throw Error(*failure_);
    if (status == SSL_ERROR_ZERO_RETURN) {
      throw Error(ErrorCode::Unreachable, "it closed the connection");
    }
    throw Error(ErrorCode::ProtocolError, "TLS failed: " + openssl_reason());
  }

  Credential credential_;
  SecretLookup lookup_;
  std::optional<Error> failure_;  ///< What a callback could not throw through OpenSSL.
  std::unique_ptr<SSL, decltype(&SSL_free)> ssl_;
};

}  // namespace

void prepare_tls() { shared_context(); }

std::unique_ptr<Stream> tls_client(base::Descriptor socket, const Credential& credential) {
  return std::make_unique<TlsStream>(std::move(socket), credential);
}

std::unique_ptr<Stream> tls_server(base::Descriptor socket, SecretLookup lookup) {
  return std::make_unique<TlsStream>(std::move(socket), std::move(lookup));
}

}  // namespace rfaas::control
