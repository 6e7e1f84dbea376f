#include "base/json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

namespace onward {
namespace {

using LibraryJson = nlohmann::json;

/// Copying and comparing values recurse, so the depth is limited to spare the stack.
constexpr int kMaxDepth = 64;

/// JSON has no numbers that are not finite. Python writes their names bare, and transformers 5
/// writes an object such as {"__float__": "NaN"}.
constexpr const char* kFloatTag = "__float__";
constexpr std::pair<std::string_view, double> kNotFinite[] = {
    {"Infinity", HUGE_VAL}, {"-Infinity", -HUGE_VAL}, {"NaN", NAN}};

/// Rewrites Python's bare names as transformers' objects, which the library can parse.
std::string tag_floats(std::string_view json) {
  std::string result;
  bool is_in_string = false;
  while (!json.empty()) {
    const auto* number = std::ranges::find_if(kNotFinite, [&](const auto& each) {
      return !is_in_string && json.starts_with(each.first);
    });
    if (number != std::end(kNotFinite)) {
      result += text(R"({{"{}":"{}"}})", kFloatTag, number->first);
      json.remove_prefix(number->first.size());
      continue;
    }
    const std::string_view piece = json.substr(0, json[0] == '\\' ? 2 : 1);
    if (piece == "\"") is_in_string = !is_in_string;
    result += piece;
    json.remove_prefix(piece.size());
  }
  return result;
}

Json untag_float(Json object) {
  for (const auto& [name, number] : kNotFinite) {
    if (object.members().size() == 1 && object[kFloatTag] == name) return number;
  }
  return object;
}

Json from_library(const LibraryJson& value, std::string_view role, int depth) {
  require(depth < kMaxDepth, "the values in {} nest too deep", role);
  if (value.is_object()) {
    Json::Object members;
    for (const auto& [key, member] : value.get_ref<const LibraryJson::object_t&>())
      members.emplace(key, from_library(member, role, depth + 1));
    return untag_float(std::move(members));
  }
  if (value.is_array()) {
    Json::List items;
    for (const LibraryJson& item : value) items.push_back(from_library(item, role, depth + 1));
    return items;
  }
  if (value.is_string()) return value.get_ref<const std::string&>();
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_null()) return {};
  const bool is_vast = value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX;
  if (value.is_number_float() || is_vast) return value.get<double>();
  return value.get<int64_t>();
}

LibraryJson to_library(const Json& value) {
  if (value.is_null()) return nullptr;
  if (value.is_flag()) return value == true;
  if (value.is_integer()) return value.integer();
  if (value.is_number()) return value.number();
  if (value.is_string()) return value.string();
  LibraryJson result = value.is_list() ? LibraryJson::array() : LibraryJson::object();
  for (const Json& item : value.items()) result.push_back(to_library(item));
  for (const auto& [key, member] : value.members()) result[key] = to_library(member);
  return result;
}

/// Shows a value in an error message: in ASCII, and cut short if it is long.
std::string excerpt(const Json& value) {
  if (value.is_number() && !std::isfinite(value.number())) return text("{}", value.number());
  return to_library(value).dump(-1, ' ', true, LibraryJson::error_handler_t::replace).substr(0, 80);
}

}  // namespace

Json::Json(std::string_view string) : value_(std::string(string)) {}
Json::Json(List items) : value_(std::move(items)) {}
Json::Json(Object members) : value_(std::move(members)) {}
Json::Json(const Json&) = default;
Json::Json(Json&&) noexcept = default;
Json& Json::operator=(const Json&) = default;
Json& Json::operator=(Json&&) noexcept = default;
Json::~Json() = default;

Json Json::parse_object(std::string_view json, std::string_view role) {
  require(!json.starts_with("\xFF\xFE") && !json.starts_with("\xFE\xFF"),
          "{} is in UTF-16; save it as UTF-8", role);
  try {
    Json object = from_library(LibraryJson::parse(tag_floats(json)), role, 0);
    require(object.is_object(), "expected {} to be a JSON object, got {}", role, excerpt(object));
    return object;
  } catch (const LibraryJson::exception& error) {
    const std::string_view reason = error.what();
    fail(ErrorCode::kInvalidArgument, "expected {} to be JSON in UTF-8: {}", role,
         reason.substr(reason.find(' ') + 1, 200));
  }
}

std::string Json::dump() const {
  return to_library(*this).dump(-1, ' ', false, LibraryJson::error_handler_t::replace);
}

bool Json::can_hold(std::string_view string) {
  try {
    return !LibraryJson(std::string(string)).dump().empty();
  } catch (const LibraryJson::type_error&) {
    return false;
  }
}

double Json::number() const {
  return is_integer() ? static_cast<double>(integer()) : std::get<double>(value_);
}

const Json::List& Json::items() const {
  static const List none;
  return is_list() ? std::get<List>(value_) : none;
}

const Json::Object& Json::members() const {
  static const Object none;
  return is_object() ? std::get<Object>(value_) : none;
}

const Json& Json::operator[](std::string_view key) const {
  static const Json none;
  const auto found = members().find(key);
  return found != members().end() ? found->second : none;
}

void Json::set(std::string_view key, Json value) {
  if (is_null()) value_ = Object();
  std::get<Object>(value_).insert_or_assign(std::string(key), std::move(value));
}

void Json::erase(std::string_view key) {
  if (is_object()) std::get<Object>(value_).erase(std::string(key));
}

void Json::merge_patch(const Json& patch) {
  if (!patch.is_object()) {
    *this = patch;
    return;
  }
  if (!is_object()) value_ = Object();
  for (const auto& [key, change] : patch.members())
    change.is_null() ? erase(key) : std::get<Object>(value_)[key].merge_patch(change);
}

bool Json::operator==(const Json& other) const {
  if (value_.index() == other.value_.index()) return value_ == other.value_;
  return is_number() && other.is_number() && number() == other.number();
}

void JsonField::expect(bool holds, std::string_view wanted) const {
  if (holds) return;
  fail(ErrorCode::kInvalidArgument, "expected '{}'{} to be {}, got {}", path_,
       owner_.empty() ? "" : " of " + owner_, wanted, excerpt(*value_));
}

JsonField JsonField::operator[](std::string_view key) const {
  expect(value_->is_null() || value_->is_object(), "an object");
  JsonField member((*value_)[key], owner_);
  member.path_ = path_.empty() ? std::string(key) : text("{}.{}", path_, key);
  return member;
}

std::string JsonField::string_or(std::string otherwise) const {
  if (!*this) return otherwise;
  expect(value_->is_string(), "a string");
  return value_->string();
}

bool JsonField::flag_or(bool otherwise) const {
  if (!*this) return otherwise;
  expect(value_->is_flag() || *value_ == 0 || *value_ == 1, "true or false");
  return *value_ == true || *value_ == 1;
}

double JsonField::number_or(double otherwise, double least) const {
  if (!*this) return otherwise;
  expect(value_->is_number() && value_->number() >= least, text("a number of {} or more", least));
  return value_->number();
}

int64_t JsonField::integer_or(int64_t otherwise, int64_t least, int64_t most) const {
  if (!*this) return otherwise;
  const double number = value_->is_number() ? value_->number() : NAN;
  expect(number == std::trunc(number) && number >= static_cast<double>(least) &&
             number <= static_cast<double>(most),
         text("a whole number from {} to {}", least, most));
  return static_cast<int64_t>(number);
}

std::vector<JsonField> JsonField::items(std::string_view wanted) const {
  expect(value_->is_list(), wanted);
  return one_or_many();
}

std::vector<JsonField> JsonField::one_or_many() const {
  if (*this && !value_->is_list()) return {*this};
  std::vector<JsonField> items;
  for (const Json& item : value_->items()) items.emplace_back(*this).value_ = &item;
  return items;
}

}  // namespace onward
