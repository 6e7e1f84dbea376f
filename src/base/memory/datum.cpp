#include "base/memory/datum.h"

#include <array>

#include "base/error.h"

namespace onward {

const Tensor& Datum::tensor() const {
  if (!is_tensor()) fail(ErrorCode::kInvalidArgument, "expected a tensor, got {}", kind_name());
  return std::get<1>(content_);
}

const Rope& Datum::sequence() const {
  require(is_sequence(), "expected a sequence, got {}", kind_name());
  return std::get<2>(content_);
}

const Map& Datum::map() const {
  require(is_map(), "expected a map, got {}", kind_name());
  return *std::get<3>(content_);
}

std::string_view Datum::kind_name() const {
  constexpr std::array<std::string_view, 4> kNames = {"nothing", "a tensor", "a sequence", "a map"};
  return kNames[content_.index()];
}

}  // namespace onward
