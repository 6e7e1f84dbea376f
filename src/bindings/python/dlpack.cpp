// DLPack. numpy's own support has no bfloat16, and in older versions no bool and no writing.

#include <nanobind/ndarray.h>

#include "bindings/python/bindings.h"

namespace onward::python {
namespace {

using Code = nb::dlpack::dtype_code;

/// The same memory, with its elements labelled as `code`.
template <class... Framework>
nb::ndarray<Framework...> relabelled(const nb::ndarray<nb::ro, nb::device::cpu>& array, Code code) {
  using Array = std::remove_cvref_t<decltype(array)>;
  const nb::capsule owner(new Array(array),
                          [](void* p) noexcept { delete static_cast<Array*>(p); });
  const std::vector<size_t> shape(array.shape_ptr(), array.shape_ptr() + array.ndim());
  const nb::dlpack::dtype dtype = {static_cast<uint8_t>(code), array.dtype().bits,
                                   array.dtype().lanes};
  return {const_cast<void*>(array.data()),
          array.ndim(),
          shape.data(),
          owner,
          array.stride_ptr(),
          dtype};
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  using Array = nb::ndarray<nb::ro, nb::device::cpu>;
  module.def(
      "from_dlpack",
      [](const Array& array) {
        const auto code = static_cast<Code>(array.dtype().code);
        return std::pair(relabelled<nb::numpy>(array, code == Code::Bfloat ? Code::UInt : code),
                         code == Code::Bfloat);
      },
      nb::arg().noconvert());
  module.def(
      "to_dlpack",
      [](const Array& array, bool is_bfloat16) {
        return relabelled<>(array,
                            is_bfloat16 ? Code::Bfloat : static_cast<Code>(array.dtype().code));
      },
      nb::arg().noconvert(), nb::arg());
}

}  // namespace onward::python
