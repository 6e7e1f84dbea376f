// Reading a config.json as transformers does.
#pragma once

#include <filesystem>

#include "base/json.h"
#include "base/shape.h"

namespace onward::generation {

Json read_json_object(const std::filesystem::path& path);

/// A key that is left out has its family's default, which need not be what null means.
class Settings {
 public:
  explicit Settings(Json config) : json_(std::move(config)) {}

  /// Returns the same, with these values for the keys that are left out.
  Settings with_defaults(const Json::Object& defaults) const;
  /// Returns the same, in which the key `from` stands in for `to` if it is there.
  Settings with_alias(std::string_view from, std::string_view to) const;

  const Json& json() const { return json_; }
  JsonField operator[](std::string_view key) const { return JsonField(json_)[key]; }

  /// Returns a whole number above 0, which must be there.
  int64_t size(std::string_view key) const;
  int64_t size_or(std::string_view key, int64_t otherwise) const;
  /// Returns a finite number above 0, which must be there.
  double number(std::string_view key) const;
  double number_or(std::string_view key, double otherwise) const;
  bool flag(std::string_view key) const { return (*this)[key].flag_or(false); }
  /// Returns a list of whole numbers, which is empty for null.
  Ints indices(std::string_view key) const;

  /// Throws, naming the key and its value, if `is_asked`.
  void refuse(std::string_view key, bool is_asked) const;

 private:
  Json json_;
};

}  // namespace onward::generation
