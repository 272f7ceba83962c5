#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "base/bytes.hpp"
#include "rfaas/error.hpp"

/// How control messages become bytes. A record is a struct that lists its fields:
///
///     static auto fields(auto& self, auto&& visit) { return visit(self.name, self.cores); }
///
/// Integers, enums and durations are little-endian at their own width. Strings, vectors, maps and
/// nested records start with a 32-bit length, and an optional with one byte. New fields go at the
/// end of a record: a reader skips those it does not know, and keeps the defaults of those it
/// misses.
namespace rfaas::wire {

using Blob = std::vector<std::byte>;

class Writer {
 public:
  explicit Writer(Blob& out) : out_(out) {}

  void operator()(const auto&... values) { (put(values), ...); }

 private:
  template <class T>
  void put(const T& value) {
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      out_.resize(out_.size() + sizeof value);
      base::store(out_.data() + out_.size() - sizeof value, value);
    } else {
      const std::size_t start = out_.size();
      put(std::uint32_t{});
      T::fields(value, *this);
      base::store(out_.data() + start, static_cast<std::uint32_t>(out_.size() - start - 4));
    }
  }
  template <class Period>
  void put(const std::chrono::duration<std::int64_t, Period>& value) {
    put(value.count());
  }
  template <std::size_t Size>
  void put(const std::array<std::byte, Size>& value) {
    append(value);
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <class T>
  void put(const std::vector<T>& values) {
    put(static_cast<std::uint32_t>(values.size()));
    if constexpr (std::is_same_v<T, std::byte>) {
      append(values);
    } else {
      for (const T& value : values) put(value);
    }
  }
  template <class Key, class Value>
  void put(const std::map<Key, Value>& values) {
    put(static_cast<std::uint32_t>(values.size()));
    for (const auto& [key, value] : values) (*this)(key, value);
  }
  void put(const std::string& value) {
    put(static_cast<std::uint32_t>(value.size()));
    append(std::as_bytes(std::span(value)));
  }
  void append(base::Bytes bytes) {
    out_.resize(out_.size() + bytes.size());
    base::copy_bytes(out_.data() + out_.size() - bytes.size(), bytes.data(), bytes.size());
  }

  Blob& out_;
};

/// Throws Error with ProtocolError when a length points past the end. An enum may come out with
/// any value, so whoever uses one checks it.
class Reader {
 public:
  explicit Reader(base::Bytes in) : in_(in) {}

  void operator()(auto&... values) { ((in_.empty() ? void() : get(values)), ...); }

 private:
  template <class T>
  void get(T& value) {
    if constexpr (std::is_same_v<T, bool>) {
      value = take(1)[0] != std::byte{0};
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      value = base::load<T>(take(sizeof value).data());
    } else {
      T::fields(value, Reader(take(length())));
    }
  }
  template <class Period>
  void get(std::chrono::duration<std::int64_t, Period>& value) {
    value = std::chrono::duration<std::int64_t, Period>(base::load<std::int64_t>(take(8).data()));
  }
  template <std::size_t Size>
  void get(std::array<std::byte, Size>& value) {
    base::copy_bytes(value.data(), take(Size).data(), Size);
  }
  template <class T>
  void get(std::optional<T>& value) {
    bool present = false;
    get(present);
    value.reset();
    if (!present) return;
    T content{};
    get(content);
    value = std::move(content);
  }
  template <class T>
  void get(std::vector<T>& values) {
    const std::size_t count = length();
    values.clear();
    if constexpr (std::is_same_v<T, std::byte>) {
      const base::Bytes bytes = take(count);
      values.assign(bytes.begin(), bytes.end());
    } else {
      for (std::size_t i = 0; i < count; ++i) get(values.emplace_back());
    }
  }
  template <class Key, class Value>
  void get(std::map<Key, Value>& values) {
    values.clear();
    for (std::size_t left = length(); left > 0; --left) {
      Key key{};
      get(key);
      get(values[key]);
    }
  }
  void get(std::string& value) {
    const base::Bytes bytes = take(length());
    value.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  std::size_t length() { return base::load<std::uint32_t>(take(4).data()); }
  base::Bytes take(std::size_t size) {
    if (size > in_.size()) throw Error(ErrorCode::ProtocolError, "a control message is cut short");
    const base::Bytes taken = in_.first(size);
    in_ = in_.subspan(size);
    return taken;
  }

  base::Bytes in_;
};

template <class Record>
Blob encode(const Record& record) {
  Blob out;
  Record::fields(record, Writer(out));
  return out;
}

template <class Record>
Record decode(base::Bytes bytes) {
  Record record{};
  Record::fields(record, Reader(bytes));
  return record;
}

}  // namespace rfaas::wire
