#include "graph/attribute.h"

#include <algorithm>
#include <bit>

namespace onward {
namespace {

template <class T>
bool same(const T& a, const T& b) {
  return a == b;
}
bool same(float a, float b) { return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b); }
bool same(const Floats& a, const Floats& b) {
  return std::ranges::equal(a, b, [](float x, float y) { return same(x, y); });
}
bool same(const Type& a, const Type& b) { return a.matches(b) && a.optional == b.optional; }

}  // namespace

bool Attribute::operator==(const Attribute& other) const {
  if (name != other.name || content.index() != other.content.index()) return false;
  return std::visit(
      [&]<class T>(const T& value) { return same(value, std::get<T>(other.content)); }, content);
}

const Attribute* find_attribute(const Attributes& attributes, std::string_view name) {
  for (const Attribute& attribute : attributes) {
    if (attribute.name == name) return &attribute;
  }
  return nullptr;
}

void set_attribute(Attributes& attributes, Attribute attribute) {
  std::erase_if(attributes, [&](const Attribute& old) { return old.name == attribute.name; });
  attributes.push_back(std::move(attribute));
}

}  // namespace onward
