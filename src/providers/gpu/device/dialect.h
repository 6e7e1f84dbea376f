// The language of the kernels: the C that NVRTC and OpenCL 1.2 share, and a few macros.
//
// | | |
// |---|---|
// | `i8` to `i64`, `u8` to `u64` | Integers |
// | `idx` | For sizes and offsets: i32, unless a tensor is too large for that |
// | `THREAD`, `GROUP` | A thread's place in its group, and the group's size |
// | `GROUP_INDEX` | The group's place |
// | `LOCAL` | Goes before a group's arrays, at the top of a kernel |
// | `BARRIER` | All threads of a group must meet each one |
// | `FUNCTION` | Goes before a helper |
// | `MIN`, `MAX`, `LARGER`, `SMALLER` | The last two spread a NaN |
// | `COUNT(a)`, `OFFSET(i, sizes, strides)` | An array's length; where element i of a walk lies |
//
// Floats of 16 bits are only stored, and compute as float. No product and sum is fused but by
// `fma`. A number has the suffix f, since a device may lack double. `half`, `kernel`, `local`,
// `global` and `constant` are words of OpenCL's.
#pragma once

#include <string>
#include <string_view>

#include "base/memory/tensor.h"

namespace onward::gpu {

/// Returns what goes before every kernel. It needs GROUP, GROUPS_TOGETHER and INDEX_TYPE.
std::string_view prelude();

/// Returns whether kernels can compute with the type. Any type of up to 8 bytes, but for strings,
/// can be moved.
bool is_computable(DType dtype, bool has_float64);
bool is_movable(DType dtype);
/// Returns the unsigned integer type of the same size.
DType bits_of(DType dtype);
/// Returns the type in which kernels compute with this one.
DType widened(DType dtype);
/// Returns the type in which to add and multiply. An integer has no sign there, so that it wraps.
DType wrapping(DType dtype);

std::string_view storage_type(DType dtype);
inline std::string_view compute_type(DType dtype) { return storage_type(widened(dtype)); }
/// These convert an expression of the storage type to one of the compute type, and back.
std::string decoded(DType dtype, std::string_view stored);
std::string encoded(DType dtype, std::string_view value);

/// Returns a host tensor's one element, exactly, in the compute type.
std::string literal(const Tensor& scalar);
/// For floats, these are infinite.
std::string lowest(DType dtype);
std::string highest(DType dtype);

}  // namespace onward::gpu
