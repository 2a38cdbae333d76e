// Plain structs as bytes, for messages between two processes of one program. Boost.PFR finds the
// members of a struct; one that has constructors lists them in a function members().
#pragma once

#include <bit>
#include <boost/pfr/core.hpp>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/shared_text.h"

namespace firstdiff {

template <class T, class Visit>
void for_each_member(T& value, const Visit& visit) {
  if constexpr (std::is_aggregate_v<T>) {
    boost::pfr::for_each_field(value, visit);
  } else {
    std::apply([&](auto&... members) { (visit(members), ...); }, value.members());
  }
}

class BinaryWriter {
 public:
  std::string bytes;

  template <class T>
  void write(const T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      write(std::bit_cast<uint64_t>(double{value}));
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      auto rest = static_cast<uint64_t>(value);
      for (; rest >= 0x80; rest >>= 7) bytes += static_cast<char>(rest | 0x80);
      bytes += static_cast<char>(rest);
    } else {
      // members() serves both directions, so it takes a mutable struct. This only reads.
      for_each_member(const_cast<T&>(value), [this](const auto& member) { write(member); });
    }
  }
  void write(const std::string& value) {
    write(value.size());
    bytes += value;
  }
  void write(const std::filesystem::path& value) { write(value.native()); }
  void write(const SharedText& value) {
    const auto [found, is_new] = texts_.try_emplace(&value.str(), texts_.size());
    write(found->second);
    if (is_new) write(value.str());
  }
  template <class T>
  void write(const std::optional<T>& value) {
    write(value.has_value());
    if (value) write(*value);
  }
  template <class T>
  void write(const std::shared_ptr<const T>& value) {
    write(value != nullptr);
    if (value) write(*value);
  }
  template <class T>
  void write(const std::vector<T>& values) {
    write(values.size());
    for (const T& value : values) write(value);
  }
  template <class T>
  void write(const std::map<std::string, T>& values) {
    write(values.size());
    for (const auto& [key, value] : values) {
      write(key);
      write(value);
    }
  }
  template <class... Kinds>
  void write(const std::variant<Kinds...>& value) {
    write(value.index());
    std::visit([this](const auto& held) { write(held); }, value);
  }

 private:
  std::map<const std::string*, size_t> texts_;
};

template <class... Parts>
std::string to_bytes(const Parts&... parts) {
  BinaryWriter writer;
  (writer.write(parts), ...);
  return std::move(writer.bytes);
}

/// Fills values that have their defaults. Throws if the bytes end early or name what is not there.
class BinaryReader {
 public:
  explicit BinaryReader(std::string_view bytes) : rest_(bytes) {}

  template <class T>
  void read(T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      value = static_cast<T>(std::bit_cast<double>(number()));
    } else if constexpr (requires { enum_names(value); }) {
      value = static_cast<T>(number_below(enum_names(value).size()));
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      value = static_cast<T>(number());
    } else {
      for_each_member(value, [this](auto& member) { read(member); });
    }
  }
  void read(std::string& value) { value = take(number()); }
  void read(std::filesystem::path& value) { value = take(number()); }
  void read(SharedText& value) {
    const size_t index = number_below(texts_.size() + 1);
    if (index == texts_.size()) texts_.emplace_back(next<std::string>());
    value = texts_[index];
  }
  template <class T>
  void read(std::optional<T>& value) {
    value.reset();
    if (next<bool>()) read(value.emplace());
  }
  template <class T>
  void read(std::shared_ptr<const T>& value) {
    value = next<bool>() ? std::make_shared<T>(next<T>()) : nullptr;
  }
  template <class T>
  void read(std::vector<T>& values) {
    const size_t count = number_below(rest_.size());
    values.clear();
    values.reserve(count);
    while (values.size() < count) values.push_back(next<T>());
  }
  template <class T>
  void read(std::map<std::string, T>& values) {
    values.clear();
    for (uint64_t count = number(); count > 0; --count) read(values[next<std::string>()]);
  }
  template <class... Kinds>
  void read(std::variant<Kinds...>& value) {
    const size_t wanted = number_below(sizeof...(Kinds));
    size_t index = 0;
    ((index++ == wanted ? read(value.template emplace<Kinds>()) : void()), ...);
  }

  template <class T>
  T next() {
    T value{};
    read(value);
    return value;
  }

 private:
  static void require(bool holds) {
    if (!holds) fail("a worker sent a message that makes no sense, so its memory is corrupt");
  }

  std::string_view take(uint64_t size) {
    require(size <= rest_.size());
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  uint64_t number() {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      require(shift < 64);
      const auto byte = static_cast<uint8_t>(take(1)[0]);
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
  }

  uint64_t number_below(uint64_t end) {
    const uint64_t value = number();
    require(value < end);
    return value;
  }

  std::string_view rest_;
  std::vector<SharedText> texts_;
};

}  // namespace firstdiff
