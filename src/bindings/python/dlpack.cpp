// DLPack. numpy's own support has no bfloat16, and in older versions no bool and no writing.

#include <nanobind/ndarray.h>

#include "bindings/python/bindings.h"

namespace onward::python {
namespace {

using Code = nb::dlpack::dtype_code;

using Writable = nb::ndarray<nb::device::cpu>;
using ReadOnly = nb::ndarray<nb::ro, nb::device::cpu>;

/// Returns the same memory, with its elements labelled as `code`.
template <class Result, class Array>
Result relabelled(const Array& array, Code code) {
  const nb::capsule owner(new Array(array),
                          [](void* p) noexcept { delete static_cast<Array*>(p); });
  const std::vector<size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const nb::dlpack::dtype dtype = {static_cast<uint8_t>(code), array.dtype().bits,
                                   array.dtype().lanes};
  return {array.data(), array.ndim(), shape.data(), owner, array.stride_ptr(), dtype};
}

/// Returns an array for numpy, and whether its integers are the bits of bfloat16 numbers.
template <class Result, class Array>
std::pair<Result, bool> to_numpy(const Array& array) {
  const auto code = static_cast<Code>(array.dtype().code);
  return {relabelled<Result>(array, code == Code::Bfloat ? Code::UInt : code),
          code == Code::Bfloat};
}

nb::ndarray<> to_capsule(const Writable& array, bool is_bfloat16) {
  return relabelled<nb::ndarray<>>(
      array, is_bfloat16 ? Code::Bfloat : static_cast<Code>(array.dtype().code));
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  module.def("from_dlpack", to_numpy<nb::ndarray<nb::numpy>, Writable>, nb::arg().noconvert());
  module.def("from_dlpack", to_numpy<nb::ndarray<nb::numpy, nb::ro>, ReadOnly>,
             nb::arg().noconvert());
  module.def("to_dlpack", to_capsule, nb::arg().noconvert(), nb::arg());
}

}  // namespace onward::python
