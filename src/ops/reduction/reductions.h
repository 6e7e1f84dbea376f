// The private operator that sums a gradient back to the shape of a broadcast input.
#pragma once

namespace onward::ops {

/// (x, shape): undoes a broadcast from that shape by summing. It serves where the axes are not yet
/// known.
constexpr const char* kSumToShape = "onward.SumToShape";

}  // namespace onward::ops
