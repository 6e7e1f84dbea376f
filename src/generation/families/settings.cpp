#include "generation/families/settings.h"

#include <cmath>

#include "base/memory/file.h"
#include "base/system/path.h"

namespace onward::generation {

Json read_json_object(const std::filesystem::path& path) {
  const auto file = map_file(path);
  return Json::parse_object({static_cast<const char*>(file->handle()), file->size()},
                            text("'{}'", to_utf8(path)));
}

Settings Settings::with_defaults(const Json::Object& defaults) const {
  Json all = defaults;
  for (const auto& [key, value] : json_.members()) all.set(key, value);
  return Settings(std::move(all));
}

Settings Settings::with_alias(std::string_view from, std::string_view to) const {
  Json all = json_;
  if (all.contains(from)) all.set(to, json_[from]);
  return Settings(std::move(all));
}

int64_t Settings::size(std::string_view key) const {
  (*this)[key].expect(!json_[key].is_null(), "a whole number above 0");
  return size_or(key, 0);
}

int64_t Settings::size_or(std::string_view key, int64_t otherwise) const {
  // Products of two or three sizes must not overflow.
  return (*this)[key].integer_or(otherwise, 1, int64_t{1} << 24);
}

double Settings::number(std::string_view key) const {
  const Json& value = json_[key];
  (*this)[key].expect(value.is_number() && value.number() > 0 && std::isfinite(value.number()),
                      "a number above 0");
  return value.number();
}

double Settings::number_or(std::string_view key, double otherwise) const {
  return json_[key].is_null() ? otherwise : number(key);
}

Ints Settings::indices(std::string_view key) const {
  Ints all;
  for (const JsonField& item : (*this)[key].one_or_many()) all.push_back(item.integer_or(0, 0));
  return all;
}

void Settings::refuse(std::string_view key, bool is_asked) const {
  if (!is_asked) return;
  fail(ErrorCode::kNotImplemented,
       "its config.json sets '{}' to {:.80}, which Onward does not support; use another version "
       "of the model, or an ONNX export of it",
       key, json_[key].dump());
}

}  // namespace onward::generation
