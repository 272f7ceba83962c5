#pragma once

#include <concepts>
#include <filesystem>
#include <limits>
#include <memory>
#include <optional>
#include <utility>

#include "common/settings/address.hpp"
#include "common/settings/json.hpp"

namespace rfaas::settings {

/// One object of a settings file, as the loaders read it. It is opened with the keys that it may
/// have, and any other is an error. A getter returns nothing for a key that is missing or null.
/// Errors are Error with InvalidSettings, and name the file, the key and the likely fix.
class Section {
 public:
  using Keys = std::vector<std::string>;

  /// The top level, which may also have "version".
  static Section load(const std::filesystem::path& file, Keys keys);
  static Section parse(std::string_view bytes, std::string origin, Keys keys);

  /// Empty if it is missing.
  [[nodiscard]] Section section(std::string_view key, const Keys& keys) const;
  [[nodiscard]] std::vector<Section> list(std::string_view key, const Keys& keys) const;

  [[nodiscard]] bool has(std::string_view key) const;
  void require(const Keys& keys) const;

  [[nodiscard]] std::optional<std::string> text(std::string_view key) const;
  [[nodiscard]] std::optional<std::string> choice(std::string_view key, const Keys& choices) const;
  [[nodiscard]] std::optional<bool> boolean(std::string_view key) const;

  /// A host's name or an IP address. An empty one counts as missing.
  [[nodiscard]] std::optional<std::string> host(std::string_view key) const;

  /// A server to dial, from two keys. Nothing if the host is empty.
  [[nodiscard]] std::optional<Address> address(std::string_view host_key,
                                               std::string_view port_key) const;

  template <std::integral T>
  [[nodiscard]] std::optional<T> integer(std::string_view key,
                                         T min = std::numeric_limits<T>::min(),
                                         T max = std::numeric_limits<T>::max()) const {
    const auto value =
        whole_number(key, static_cast<std::int64_t>(min),
                     std::cmp_less(max, largest) ? static_cast<std::int64_t>(max) : largest);
    return value ? std::optional(static_cast<T>(*value)) : std::nullopt;
  }

  /// Throws "FILE: PATH.key `problem`".
  [[noreturn]] void fail(std::string_view key, std::string_view problem) const;

 private:
  struct Document;

  /// Every JSON reader holds whole numbers up to here exactly.
  static constexpr std::int64_t largest = (std::int64_t{1} << 53) - 1;

  Section(std::shared_ptr<const Document> document, const JsonValue* value, std::string path);

  [[nodiscard]] Section open(const JsonValue& value, std::string_view name, const Keys& keys) const;
  [[nodiscard]] const JsonValue* find(std::string_view key) const;
  [[nodiscard]] std::string path_to(std::string_view key) const;
  [[nodiscard]] std::optional<std::int64_t> whole_number(std::string_view key, std::int64_t min,
                                                         std::int64_t max) const;
  void refuse_keys_but(const Keys& keys) const;
  [[noreturn]] void reject(std::string_view key, const JsonValue& value,
                           std::string_view wanted) const;

  std::shared_ptr<const Document> document_;
  const JsonValue* value_;  ///< Null if the section is missing.
  std::string path_;
};

}  // namespace rfaas::settings
