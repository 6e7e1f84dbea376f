// The private operator that sums a gradient back to the shape of a broadcast input.
#pragma once

namespace onward::ops {

/// Takes x and a shape, and undoes a broadcast from that shape by summing. It serves where the axes
/// are not yet known.
constexpr const char* kSumToShape = "onward.SumToShape";

}  // namespace onward::ops
