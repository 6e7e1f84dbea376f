#include "json_mutations.h"

#include <array>
#include <cmath>

namespace onward::fuzz {
namespace {

void collect_values(const Json& json, std::vector<const Json*>& values) {
  for (const Json& item : json.items()) collect_values(*values.emplace_back(&item), values);
  for (const auto& member : json.members())
    collect_values(*values.emplace_back(&member.second), values);
}

/// `dump` would write null for a number that is not finite, so that gets transformers' form.
Json written_real(double number) {
  if (std::isfinite(number)) return number;
  return Json::Object{{"__float__", std::isnan(number) ? "NaN"
                                    : number > 0       ? "Infinity"
                                                       : "-Infinity"}};
}

/// Returns a copy in which `part` is changed, or is left out if `change` is a null pointer.
Json with_change(const Json& json, const Json* part, const Json* change) {
  if (&json == part) return *change;
  if (json.is_number() && !json.is_integer()) return written_real(json.number());
  if (!json.is_list() && !json.is_object()) return json;
  Json::List items;
  Json::Object members;
  for (const Json& item : json.items()) {
    if (&item != part || change != nullptr) items.push_back(with_change(item, part, change));
  }
  for (const auto& [key, value] : json.members()) {
    if (&value != part || change != nullptr) members[key] = with_change(value, part, change);
  }
  return json.is_list() ? Json(std::move(items)) : Json(std::move(members));
}

Json hostile_number(const Json& old, Hostile& random) {
  if (!old.is_integer() || random.one_in(8)) return written_real(random.real(old.number()));
  return random.one_in(2) ? random.integer(old.integer())
                          : random.length(old.integer() & INT32_MAX);
}

Json hostile_value(const Json& old, const std::vector<const Json*>& others, Hostile& random) {
  const std::array<Json, 9> options = {random.integer(),
                                       written_real(random.real()),
                                       old == false,
                                       old == false,
                                       Json(),
                                       "",
                                       Json::List{random.integer(), old},
                                       Json::Object{{"", old}},
                                       *random.pick(others)};
  return random.pick(options);
}

}  // namespace

Json mutated(const Json& object, Hostile& random) {
  std::vector<const Json*> values;
  collect_values(object, values);
  require(!values.empty(), "it has no values");
  const Json& old = *random.pick(values);
  const Json change = old.is_number() && !random.one_in(3) ? hostile_number(old, random)
                                                           : hostile_value(old, values, random);
  return with_change(object, &old, random.one_in(12) ? nullptr : &change);
}

}  // namespace onward::fuzz
