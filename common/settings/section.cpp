#include "common/settings/section.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "common/settings/source_text.hpp"
#include "common/settings/spelling.hpp"
#include "rfaas/error.hpp"

namespace rfaas::settings {
namespace {

using Kind = JsonValue::Kind;

constexpr std::int64_t format_version = 1;

[[noreturn]] void fail_in(std::string_view origin, std::string_view problem) {
  throw Error(ErrorCode::InvalidSettings, fmt::format("{}: {}", origin, problem));
}

auto naming(std::string_view origin, const auto& step) {
  try {
    return step();
  } catch (const Error& error) {
    fail_in(origin, error.what());
  }
}

std::string_view trimmed(std::string_view text) {
  const std::size_t start = text.find_first_not_of(" \t");
  if (start == std::string_view::npos) return {};
  return text.substr(start, text.find_last_not_of(" \t") + 1 - start);
}

std::string described(const JsonValue& value) {
  if (value.kind == Kind::Object) return "an object";
  if (value.kind == Kind::List) return "a list";
  return value.kind == Kind::Text ? shown(value.text) : value.text.substr(0, 80);
}

/// "10.000" in quotes is ten thousand to some and ten to others, so it is neither.
bool may_have_grouped_digits(const JsonValue& value) {
  const std::string_view text = trimmed(value.text);
  const std::size_t point = text.find('.');
  return value.kind == Kind::Text && point != std::string_view::npos && text.size() - point == 4;
}

}  // namespace

struct Section::Document {
  std::string origin;
  JsonValue root;
};

Section::Section(std::shared_ptr<const Document> document, const JsonValue* value, std::string path)
    : document_(std::move(document)), value_(value), path_(std::move(path)) {}

Section Section::load(const std::filesystem::path& file, Keys keys) {
  return parse(naming(file.string(), [&] { return read_source(file); }), file.string(),
               std::move(keys));
}

Section Section::parse(std::string_view bytes, std::string origin, Keys keys) {
  JsonValue root = naming(origin, [&] { return parse_json(bytes); });
  if (root.kind != Kind::Object) {
    fail_in(origin, fmt::format("it must hold an object with the keys {}, not {}", listed(keys),
                                described(root)));
  }
  const auto document = std::make_shared<Document>(Document{std::move(origin), std::move(root)});
  Section top(document, &document->root, {});
  const std::int64_t version = top.integer<std::int64_t>("version", 1).value_or(format_version);
  if (version > format_version) {
    top.fail("version", fmt::format("is {}, and this rFaaS reads only version {}; upgrade rFaaS",
                                    version, format_version));
  }
  keys.emplace_back("version");
  top.refuse_keys_but(keys);
  return top;
}

Section Section::section(std::string_view key, const Keys& keys) const {
  const JsonValue* value = find(key);
  return value == nullptr ? Section(document_, nullptr, path_to(key)) : open(*value, key, keys);
}

std::vector<Section> Section::list(std::string_view key, const Keys& keys) const {
  std::vector<Section> sections;
  const JsonValue* value = find(key);
  if (value == nullptr) return sections;
  if (value->kind != Kind::List) reject(key, *value, "a list in [ ]");
  sections.reserve(value->children.size());
  for (const JsonValue& element : value->children) {
    sections.push_back(open(element, fmt::format("{}[{}]", key, sections.size()), keys));
  }
  return sections;
}

bool Section::has(std::string_view key) const { return find(key) != nullptr; }

void Section::require(const Keys& keys) const {
  for (const std::string& key : keys) {
    if (!has(key)) fail(key, "is missing; add it");
  }
}

std::optional<std::string> Section::text(std::string_view key) const {
  const JsonValue* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (value->kind != Kind::Text) reject(key, *value, "text in double quotes");
  if (value->text.find('\0') != std::string::npos) reject(key, *value, "text with no zero byte");
  return std::string(trimmed(value->text));
}

std::optional<std::string> Section::choice(std::string_view key, const Keys& choices) const {
  auto value = text(key);
  if (value && std::ranges::find(choices, *value) == choices.end()) {
    reject(key, *find(key), "one of " + listed(choices));
  }
  return value;
}

std::optional<bool> Section::boolean(std::string_view key) const {
  const JsonValue* value = find(key);
  if (value == nullptr) return std::nullopt;
  const std::string_view word = trimmed(value->text);
  if (word == "true" || word == "True" || word == "TRUE" || word == "1") return true;
  if (word == "false" || word == "False" || word == "FALSE" || word == "0") return false;
  reject(key, *value, "true or false");
}

std::optional<std::string> Section::host(std::string_view key) const {
  std::string name = text(key).value_or("");
  if (name.empty()) return std::nullopt;
  if (name.starts_with('[') && name.ends_with(']')) name = name.substr(1, name.size() - 2);
  if (!is_host(name)) reject(key, *find(key), "a host's name or an IP address, with no port");
  return name;
}

std::optional<Address> Section::address(std::string_view host_key,
                                        std::string_view port_key) const {
  const auto name = host(host_key);
  const std::uint16_t port = integer<std::uint16_t>(port_key).value_or(0);
  if (!name) return std::nullopt;
  if (port == 0) fail(port_key, fmt::format("must be the port at which {} listens", *name));
  return Address{*name, port};
}

void Section::fail(std::string_view key, std::string_view problem) const {
  fail_in(document_->origin, fmt::format("{} {}", path_to(key), problem));
}

Section Section::open(const JsonValue& value, std::string_view name, const Keys& keys) const {
  if (value.kind != Kind::Object) reject(name, value, "an object in { }");
  Section opened(document_, &value, path_to(name));
  opened.refuse_keys_but(keys);
  return opened;
}

const JsonValue* Section::find(std::string_view key) const {
  if (value_ == nullptr) return nullptr;
  const auto found = std::ranges::find(value_->children, key, &JsonValue::key);
  return found == value_->children.end() || found->kind == Kind::Null ? nullptr : &*found;
}

std::string Section::path_to(std::string_view key) const {
  return fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key);
}

std::optional<std::int64_t> Section::whole_number(std::string_view key, std::int64_t min,
                                                  std::int64_t max) const {
  const JsonValue* value = find(key);
  if (value == nullptr) return std::nullopt;
  const std::string_view digits = trimmed(value->text);
  double number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc{} || end != digits.data() + digits.size() ||
      number != std::floor(number) || number < static_cast<double>(std::max(min, -largest)) ||
      number > static_cast<double>(max) || may_have_grouped_digits(*value)) {
    reject(key, *value, fmt::format("a whole number from {} to {}", min, max));
  }
  return static_cast<std::int64_t>(number);
}

void Section::refuse_keys_but(const Keys& keys) const {
  for (const JsonValue& member : value_->children) {
    const bool remark = member.key.starts_with('_') || member.key.starts_with('$');
    if (remark || std::ranges::find(keys, member.key) != keys.end()) continue;
    const auto meant = closest(member.key, keys);
    fail_in(document_->origin,
            fmt::format("{} has the unknown key {}; {}", path_.empty() ? "the top level" : path_,
                        shown(member.key),
                        meant ? "did you mean " + shown(*meant) + "?"
                              : "the keys there are " + listed(keys)));
  }
}

void Section::reject(std::string_view key, const JsonValue& value, std::string_view wanted) const {
  fail(key, fmt::format("must be {}, not {}", wanted, described(value)));
}

}  // namespace rfaas::settings
