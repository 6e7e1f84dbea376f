// Reading the JSON that people write. Keys that nobody asks for are no error.
#pragma once

#include <nlohmann/json.hpp>

#include <optional>

#include "base/error.h"
#include "base/shape.h"

namespace onward::generation {

using Json = nlohmann::json;

/// An object, which may hold Infinity, -Infinity and NaN as Python or transformers writes them.
/// `role` names the text in errors.
Json parse_object(std::string_view text, std::string_view role);

/// A value, and the keys that lead to it. Null stands for one that is left out.
class Field {
 public:
  explicit Field(const Json& value, std::string path = {})
      : value_(&value), path_(std::move(path)) {}

  Field operator[](const std::string& key) const;
  explicit operator bool() const { return !value_->is_null(); }
  const Json& json() const { return *value_; }

  // Each throws, naming the keys, if the value is something else.

  std::string string_or(std::string otherwise) const;
  bool flag_or(bool otherwise) const;
  double number_or(double otherwise, double least) const;
  int64_t integer_or(int64_t otherwise, int64_t least, int64_t most = INT32_MAX) const;
  /// One token, or a list.
  Ints tokens() const;
  /// A list's. `wanted` says what the whole should be, here and below.
  std::vector<Field> items(std::string_view wanted) const;
  void expect(bool holds, std::string_view wanted) const;

 private:
  const Json* value_;
  std::string path_;
};

}  // namespace onward::generation
