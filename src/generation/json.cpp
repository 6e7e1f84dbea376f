#include "generation/json.h"

#include <algorithm>
#include <cmath>

namespace onward::generation {
namespace {

/// JSON has no such numbers. Python writes their names bare, and transformers 5 writes an object
/// such as {"__float__": "NaN"}.
constexpr const char* kFloatTag = "__float__";
constexpr std::pair<std::string_view, double> kNotFinite[] = {
    {"Infinity", HUGE_VAL}, {"-Infinity", -HUGE_VAL}, {"NaN", NAN}};

/// Writes each bare name as its object.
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

void untag_float(Json& object) {
  if (object.size() != 1 || !object.contains(kFloatTag)) return;
  const Json name = object[kFloatTag];
  for (const auto& [known, number] : kNotFinite) {
    if (name == known) object = number;
  }
}

}  // namespace

Json parse_object(std::string_view text, std::string_view role) {
  require(!text.starts_with("\xFF\xFE") && !text.starts_with("\xFE\xFF"),
          "{} is in UTF-16; save it as UTF-8", role);
  const auto on_event = [&](int depth, Json::parse_event_t event, Json& value) {
    require(depth < 64, "{} nests too deep", role);
    if (event == Json::parse_event_t::object_end) untag_float(value);
    return true;
  };
  try {
    Json object = Json::parse(tag_floats(text), on_event);
    require(object.is_object(), "expected {} to be a JSON object, got {}", role,
            object.type_name());
    return object;
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    fail(ErrorCode::kInvalidArgument, "expected {} to be JSON in UTF-8: {}", role,
         reason.substr(reason.find(' ') + 1, 200));
  }
}

void Field::expect(bool holds, std::string_view wanted) const {
  if (holds) return;
  fail(ErrorCode::kInvalidArgument, "expected '{}' to be {}, got {}", path_, wanted,
       value_->is_number_float()
           ? text("{}", value_->get<double>())
           : value_->dump(-1, ' ', true, Json::error_handler_t::replace).substr(0, 80));
}

Field Field::operator[](const std::string& key) const {
  static const Json none;
  expect(value_->is_null() || value_->is_object(), "an object");
  const auto found = value_->find(key);
  return Field(found != value_->end() ? *found : none, path_.empty() ? key : path_ + "." + key);
}

std::string Field::string_or(std::string otherwise) const {
  expect(!*this || value_->is_string(), "a string");
  return *this ? value_->get<std::string>() : std::move(otherwise);
}

bool Field::flag_or(bool otherwise) const {
  expect(!*this || value_->is_boolean() || *value_ == 0 || *value_ == 1, "true or false");
  return *this ? *value_ == true || *value_ == 1 : otherwise;
}

double Field::number_or(double otherwise, double least) const {
  if (!*this) return otherwise;
  expect(value_->is_number() && *value_ >= least, text("a number of {} or more", least));
  return *value_;
}

int64_t Field::integer_or(int64_t otherwise, int64_t least, int64_t most) const {
  if (!*this) return otherwise;
  const double number = value_->is_number() ? value_->get<double>() : NAN;
  expect(number == std::trunc(number) && number >= static_cast<double>(least) &&
             number <= static_cast<double>(most),
         text("a whole number from {} to {}", least, most));
  return static_cast<int64_t>(number);
}

Ints Field::tokens() const {
  Ints tokens;
  for (const Json& item : *value_) {  // Null has no items, and a number is its own.
    expect(item.is_number(), "a token's id, or a list of them");
    tokens.push_back(Field(item, path_).integer_or(0, 0));
  }
  return tokens;
}

std::vector<Field> Field::items(std::string_view wanted) const {
  expect(value_->is_array(), wanted);
  std::vector<Field> items;
  for (const Json& item : *value_) items.emplace_back(item, path_);
  return items;
}

}  // namespace onward::generation
