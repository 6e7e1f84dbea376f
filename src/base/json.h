// Reading and writing JSON. nlohmann's library does the work, and only json.cpp includes it, since
// its header takes many seconds to compile.
#pragma once

#include <concepts>
#include <map>
#include <variant>

#include "base/error.h"

namespace onward {

/// Holds a JSON value. The default is null, which also stands for a key that is left out.
class Json {
 public:
  using List = std::vector<Json>;
  using Object = std::map<std::string, Json, std::less<>>;

  Json() = default;
  Json(bool flag) : value_(flag) {}
  template <std::integral T>
  Json(T integer) : value_(static_cast<int64_t>(integer)) {}
  Json(double number) : value_(number) {}
  Json(std::string_view string);
  Json(const std::string& string) : Json(std::string_view(string)) {}
  Json(const char* string) : Json(std::string_view(string)) {}
  Json(List items);
  template <class T>
  Json(const std::vector<T>& items) : Json(List(items.begin(), items.end())) {}
  Json(Object members);

  // These are defined out of line, so that each user does not compile them again.
  Json(const Json&);
  Json(Json&&) noexcept;
  Json& operator=(const Json&);
  Json& operator=(Json&&) noexcept;
  ~Json();

  /// Parses an object, which may hold Infinity, -Infinity and NaN as Python or transformers writes
  /// them. `role` names the text in errors, as in "the settings".
  static Json parse_object(std::string_view json, std::string_view role);
  /// Writes compact JSON with sorted keys. Bytes that are not UTF-8 become U+FFFD, and numbers that
  /// are not finite become null.
  std::string dump() const;
  /// Whether `dump` keeps every byte of this string.
  static bool can_hold(std::string_view string);

  bool is_null() const { return std::holds_alternative<std::monostate>(value_); }
  bool is_flag() const { return std::holds_alternative<bool>(value_); }
  /// Whether it is a number that was written without a fraction or an exponent.
  bool is_integer() const { return std::holds_alternative<int64_t>(value_); }
  bool is_number() const { return is_integer() || std::holds_alternative<double>(value_); }
  bool is_string() const { return std::holds_alternative<std::string>(value_); }
  bool is_list() const { return std::holds_alternative<List>(value_); }
  bool is_object() const { return std::holds_alternative<Object>(value_); }

  // The caller checks the kind before it calls these three. JsonField does that for users' input.

  int64_t integer() const { return std::get<int64_t>(value_); }
  double number() const;
  const std::string& string() const { return std::get<std::string>(value_); }

  /// A value that is not a list has no items.
  const List& items() const;
  /// A value that is not an object has no members.
  const Object& members() const;
  bool contains(std::string_view key) const { return members().contains(key); }
  /// Returns null if there is no such member.
  const Json& operator[](std::string_view key) const;

  /// Adds or replaces a member of an object, or of null, which becomes an object.
  void set(std::string_view key, Json value);
  void erase(std::string_view key);
  /// Applies a merge patch (RFC 7386): objects merge, null removes a key, and all else replaces.
  void merge_patch(const Json& patch);

  /// Numbers compare by value, so 1 equals 1.0.
  bool operator==(const Json& other) const;

 private:
  using Value = std::variant<std::monostate, bool, int64_t, double, std::string, List, Object>;

  Value value_;
};

/// Reads a value in JSON that a user wrote. It knows the keys that lead to the value, and names
/// them when it throws because the value is of the wrong kind or out of range.
class JsonField {
 public:
  /// `value` must outlive the field. With an `owner`, errors say "'lr' of the optimizer".
  explicit JsonField(const Json& value, std::string owner = {})
      : value_(&value), owner_(std::move(owner)) {}

  JsonField operator[](std::string_view key) const;
  explicit operator bool() const { return !value_->is_null(); }
  const Json& json() const { return *value_; }

  std::string string_or(std::string otherwise) const;
  /// Also takes 0 and 1.
  bool flag_or(bool otherwise) const;
  double number_or(double otherwise, double least) const;
  int64_t integer_or(int64_t otherwise, int64_t least, int64_t most = INT32_MAX) const;
  /// Returns the items of a list. `wanted` is as for `expect`.
  std::vector<JsonField> items(std::string_view wanted) const;
  /// Returns the items of a list, no items for null, and any other value as the only item.
  std::vector<JsonField> one_or_many() const;

  /// Throws unless the condition holds. `wanted` ends the sentence "expected 'key' to be ...".
  void expect(bool holds, std::string_view wanted) const;

 private:
  const Json* value_;
  std::string owner_;
  std::string path_;
};

}  // namespace onward
