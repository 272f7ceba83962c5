#pragma once

// Describes types at compile time, in the same words under every compiler.
// docs/internals/encoding.md has the grammar.

#include <cstdint>
#include <limits>

#include "rfaas/detail/value_types.hpp"

namespace rfaas::detail {

/// With no destination it only counts.
struct TextWriter {
  char* to = nullptr;
  std::size_t size = 0;

  constexpr void add(std::string_view text) {
    for (const char letter : text) {
      if (to != nullptr) to[size] = letter;
      ++size;
    }
  }

  constexpr void add_number(std::uint64_t number) {
    std::uint64_t unit = 1;
    while (number / unit >= 10) unit *= 10;
    for (; unit != 0; unit /= 10) add({&"0123456789"[number / unit % 10], 1});
  }
};

/// What `Author::write(TextWriter&)` writes, and a zero byte.
template <class Author>
inline constexpr auto text_storage = [] {
  constexpr std::size_t size = [] {
    TextWriter counter;
    Author::write(counter);
    return counter.size;
  }();
  std::array<char, size + 1> text{};
  TextWriter writer{text.data()};
  Author::write(writer);
  return text;
}();

template <class Author>
inline constexpr std::string_view text_of{text_storage<Author>.data(),
                                          text_storage<Author>.size() - 1};

template <class T>
constexpr const char* compilers_name() {
  return __PRETTY_FUNCTION__;
}

/// With no scope and no template arguments, which compilers spell in different ways.
template <class T>
constexpr std::string_view bare_name() {
  std::string_view name = compilers_name<T>();
  name.remove_suffix(1);
  for (int depth = 0; name.back() == '>' || depth > 0; name.remove_suffix(1)) {
    depth += static_cast<int>(name.back() == '>') - static_cast<int>(name.back() == '<');
  }
  name.remove_prefix(name.find_last_of(" :)") + 1);
  return name.empty() ? "unnamed" : name;
}

template <class T>
constexpr void write_name(TextWriter& text);

template <auto Value>
constexpr void write_constant(TextWriter& text) {
  if constexpr (std::is_integral_v<decltype(Value)> || std::is_enum_v<decltype(Value)>) {
    constexpr auto bits = static_cast<std::uint64_t>(Value);
    constexpr bool negative = static_cast<std::int64_t>(bits) < 0;
    if (negative) text.add("-");
    text.add_number(negative ? 0 - bits : bits);
  }
}

template <class T>
struct TemplateArguments {
  static constexpr void write(TextWriter& /*text*/) {}
};
template <template <class...> class Template, class First, class... Rest>
struct TemplateArguments<Template<First, Rest...>> {
  static constexpr void write(TextWriter& text) {
    text.add("[");
    write_name<First>(text);
    ((text.add(";"), write_name<Rest>(text)), ...);
    text.add("]");
  }
};
template <template <auto...> class Template, auto First, auto... Rest>
struct TemplateArguments<Template<First, Rest...>> {
  static constexpr void write(TextWriter& text) {
    text.add("[");
    write_constant<First>(text);
    ((text.add(";"), write_constant<Rest>(text)), ...);
    text.add("]");
  }
};
template <template <class, auto, auto...> class Template, class First, auto Second, auto... Rest>
struct TemplateArguments<Template<First, Second, Rest...>> {
  static constexpr void write(TextWriter& text) {
    text.add("[");
    write_name<First>(text);
    text.add(";");
    write_constant<Second>(text);
    ((text.add(";"), write_constant<Rest>(text)), ...);
    text.add("]");
  }
};

template <class T>
inline constexpr bool is_number = !std::is_class_v<T> && !std::is_union_v<T> && !std::is_enum_v<T>;

template <class T>
constexpr void write_name(TextWriter& text) {
  using Plain = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<Plain, bool> || std::is_same_v<Plain, char> || !is_number<Plain>) {
    text.add(bare_name<Plain>());
    TemplateArguments<Plain>::write(text);
  } else if constexpr (std::is_object_v<Plain> && !std::is_array_v<Plain>) {
    using Limits = std::numeric_limits<Plain>;
    text.add(!Limits::is_integer ? "f" : Limits::is_signed ? "i" : "u");
    text.add_number(8 * sizeof(Plain));
  } else {
    text.add("other");
  }
}

template <class T>
concept ComplexNumber = bare_name<T>() == "complex" && std::is_floating_point_v<ElementOf<T>> &&
                        sizeof(T) == 2 * sizeof(ElementOf<T>);

template <class T>
inline constexpr bool is_std_array = false;
template <class T, std::size_t Size>
inline constexpr bool is_std_array<std::array<T, Size>> = true;

template <class T>
constexpr void write_type(TextWriter& text);

template <class... Types>
constexpr void write_types(TextWriter& text, TypeList<Types...> /*types*/) {
  [[maybe_unused]] std::string_view separator;
  ((text.add(std::exchange(separator, ",")), write_type<Types>(text)), ...);
}

template <class T>
constexpr void write_flat_type(TextWriter& text) {
  if constexpr (is_number<T> || std::is_same_v<T, std::byte>) {
    write_name<T>(text);
  } else if constexpr (ComplexNumber<T>) {
    text.add("c");
    text.add_number(8 * sizeof(T));
  } else {
    text.add(std::is_enum_v<T> ? "enum<" : "struct<");
    write_name<T>(text);
    text.add(",");
    if constexpr (std::is_enum_v<T>) {
      write_name<std::underlying_type_t<T>>(text);
    } else {
      text.add_number(sizeof(T));
      text.add(",");
      text.add_number(alignof(T));
    }
    text.add(">");
  }
}

constexpr std::string_view opening_of(ValueKind kind) {
  switch (kind) {
    case ValueKind::Sequence:
      return "list<";
    case ValueKind::Tuple:
      return "tuple<";
    case ValueKind::Optional:
      return "optional<";
    case ValueKind::Map:
      return "map<";
    case ValueKind::Custom:
      return "custom<";
    default:
      return "array<";
  }
}

template <class T>
constexpr void write_type(TextWriter& text) {
  constexpr ValueKind kind = kind_of<T>;
  if constexpr (std::is_same_v<Owned<T>, std::string>) {
    text.add("str");
  } else if constexpr (kind == ValueKind::Flat && !is_std_array<T>) {
    write_flat_type<T>(text);
  } else {
    text.add(opening_of(kind));
    if constexpr (kind == ValueKind::Custom) {
      write_name<T>(text);
      text.add(",");
    }
    write_types(text, PartsOf<T>());
    if constexpr (is_std_array<T> && kind != ValueKind::Custom) {
      text.add(",");
      text.add_number(std::tuple_size_v<T>);
    }
    text.add(">");
  }
}

template <class T>
struct TypeAuthor {
  static constexpr void write(TextWriter& text) { write_type<T>(text); }
};

/// Such as "list<f64>".
template <class T>
inline constexpr std::string_view type_name = text_of<TypeAuthor<std::remove_cvref_t<T>>>;

template <class A, class B>
constexpr bool have_same_encoding() {
  if constexpr (std::is_void_v<A> || std::is_void_v<B>) {
    return std::is_void_v<A> && std::is_void_v<B>;
  } else if constexpr (can_travel<A> && can_travel<B>) {
    return type_name<A> == type_name<B>;
  } else {
    return false;
  }
}

/// Whether a value that was stored as an A can be read as a B.
template <class A, class B>
inline constexpr bool same_encoding = have_same_encoding<A, B>();

}  // namespace rfaas::detail
