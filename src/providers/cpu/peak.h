#pragma once

#include "providers/cpu/isa.h"

namespace onward::cpu {

/// Measures the float32 operations a second that this many threads reach on nothing but
/// multiply-adds. It takes a few milliseconds.
[[gnu::visibility("default")]] double measure_peak_flops(const Isa& isa, int threads);

/// Measures the bytes a second that this many threads read from memory. It takes a few tenths of a
/// second.
[[gnu::visibility("default")]] double measure_read_bandwidth(const Isa& isa, int threads);

}  // namespace onward::cpu
