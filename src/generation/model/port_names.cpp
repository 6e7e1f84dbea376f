#include "generation/model/port_names.h"

#include <algorithm>

#include "base/error.h"

namespace onward::generation {
namespace {

bool has_any(std::string_view name, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts,
                             [&](auto part) { return name.find(part) != std::string_view::npos; });
}

}  // namespace

const Port* require_port(const std::vector<Port>& ports, std::string_view name,
                         std::string_view kind) {
  constexpr size_t kShown = 6;
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found != ports.end()) return &*found;
  Strings names;
  for (size_t i = 0; i < std::min(kShown, ports.size()); ++i)
    names.push_back(text("'{}'", ports[i].name));
  fail(ErrorCode::kInvalidGraph,
       "the model has no {} '{}', but {}{}; export it for generating text, or name its own in "
       "genai_config.json",
       kind, name, join(names), ports.size() > kShown ? " and more" : "");
}

std::string present_of(const std::string& input, const PortNames& names) {
  for (const auto& [past, present] : names.caches) {
    const size_t at = past.find("%d");
    const size_t position = present.find("%d");
    if (at == std::string::npos || position == std::string::npos || input.size() + 2 <= past.size())
      continue;
    const std::string layer = input.substr(at, input.size() + 2 - past.size());
    if (std::string(past).replace(at, 2, layer) == input)
      return std::string(present).replace(position, 2, layer);
  }
  for (const std::string_view past : {"past_key_values", "past"}) {
    if (input.starts_with(past) && !has_any(input, {"length"}))
      return "present" + input.substr(past.size());
  }
  return {};
}

bool comes_from_encoder(std::string_view input) { return has_any(input, {"encoder", "cross"}); }

Cache whole_cache(const Port& past, const Config& config) {
  require(past.shape && past.type.is_tensor(), "expected the model to declare the shape of '{}'",
          past.name);
  Cache cache = {past.name, past.type.dtype, {}, -1};
  const auto rank = std::ssize(*past.shape);
  for (const DeclaredDim& dim : *past.shape) {
    const auto axis = std::ssize(cache.shape);
    const auto* name = std::get_if<std::string>(&dim);
    int64_t size = 0;
    if (const auto* fixed = std::get_if<int64_t>(&dim)) {
      size = *fixed;
    } else if (cache.batch_axis < 0 && axis + 2 < std::max<int64_t>(rank, 3)) {
      cache.batch_axis = axis;
      size = name != nullptr && has_any(*name, {"heads"}) ? config.key_heads : 1;
    } else if (name != nullptr ? !has_any(*name, {"seq", "past", "len"}) : axis + 2 != rank) {
      size = axis + 1 == rank ? config.head_size : config.key_heads;
      require(size > 0,
              "cannot tell the shape {} of '{}'; give 'head_size' and 'num_key_value_heads' in "
              "genai_config.json",
              past.shape_text(), past.name);
    }
    cache.shape.push_back(size);
  }
  require(rank > 0, "expected '{}' to have an axis for the batch", past.name);
  cache.batch_axis = std::max<int64_t>(cache.batch_axis, 0);
  return cache;
}

}  // namespace onward::generation
