#include "common/settings/json.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/text.hpp"
#include "common/settings/source_text.hpp"
#include "common/settings/spelling.hpp"
#include "rfaas/error.hpp"

namespace rfaas::settings {
namespace {

using Json = nlohmann::json;
using Kind = JsonValue::Kind;

[[noreturn]] void fail(const std::string& problem) {
  throw Error(ErrorCode::InvalidSettings, problem);
}

/// Takes the parser's events, so that a limit stops it at once and no duplicate goes unseen.
class TreeBuilder final : public nlohmann::json_sax<Json> {
 public:
  JsonValue take() { return std::move(root_); }

  bool null() override { return add(Kind::Null, "null"); }
  bool boolean(bool truth) override { return add(Kind::Boolean, truth ? "true" : "false"); }
  bool number_integer(number_integer_t number) override {
    return add(Kind::Number, std::to_string(number));
  }
  bool number_unsigned(number_unsigned_t number) override {
    return add(Kind::Number, std::to_string(number));
  }
  bool number_float(number_float_t /*number*/, const string_t& text) override {
    return add(Kind::Number, text);
  }
  bool string(string_t& text) override { return add(Kind::Text, std::move(text)); }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(Kind::Object); }
  bool start_array(std::size_t /*size*/) override { return open(Kind::List); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(string_t& name) override {
    if (!open_.back().keys.insert(name).second) {
      fail(fmt::format("{}{} is there twice; remove one of the two", path(), shown(name)));
    }
    key_ = std::move(name);
    return true;
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& error) override {
    constexpr std::size_t longest = 240;
    const std::string_view message = error.what();
    fail("it is not JSON: " + base::printable(message.substr(message.find(' ') + 1, longest)));
  }

 private:
  struct Open {
    JsonValue* value;
    std::set<std::string> keys;
  };

  JsonValue& place(Kind kind) {
    if (++count_ > max_values) fail(fmt::format("it has more than {} values", max_values));
    JsonValue& value = open_.empty() ? root_ : open_.back().value->children.emplace_back();
    value.kind = kind;
    value.key = std::exchange(key_, {});
    return value;
  }
  bool add(Kind kind, std::string text) {
    place(kind).text = std::move(text);
    return true;
  }
  bool open(Kind kind) {
    if (open_.size() == max_depth) fail(fmt::format("it nests deeper than {} levels", max_depth));
    open_.push_back({&place(kind), {}});
    return true;
  }
  bool close() {
    open_.pop_back();
    return true;
  }

  /// Of the innermost open object, such as "executors[2]: ".
  [[nodiscard]] std::string path() const {
    std::string text;
    for (std::size_t level = 1; level < open_.size(); ++level) {
      const JsonValue& parent = *open_[level - 1].value;
      text += parent.kind == Kind::List ? fmt::format("[{}]", parent.children.size() - 1)
                                        : (level > 1 ? "." : "") + open_[level].value->key;
    }
    return text.empty() ? text : base::printable(text) + ": ";
  }

  JsonValue root_;
  std::vector<Open> open_;
  std::string key_;
  std::size_t count_ = 0;
};

}  // namespace

JsonValue parse_json(std::string_view bytes) {
  std::string text = to_utf8(bytes);
  blank_extensions(text);
  if (text.find_first_not_of(" \t\r\n") == std::string::npos) {
    fail("it is empty; it should hold a JSON object");
  }
  TreeBuilder builder;
  Json::sax_parse(text, &builder);
  return builder.take();
}

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace rfaas::settings
