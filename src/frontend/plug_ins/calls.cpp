#include "frontend/plug_ins/calls.h"

#include "base/error.h"

namespace onward::frontend {

OnwardArray as_array(const Tensor& tensor) {
  return {static_cast<OnwardType>(tensor.dtype()), tensor.shape().size(), tensor.shape().data(),
          static_cast<size_t>(tensor.size()),
          tensor.dtype() != DType::kString ? tensor.bytes() : nullptr};
}

void CCall::finish() const {
  if (error_) std::rethrow_exception(error_);
}

const OnwardArray* CCall::lend(const Tensor& tensor) {
  require(tensor.dtype() != DType::kString,
          "an operator in C or C++ cannot handle tensors of strings; write it in Python");
  return &arrays_.emplace_back(as_array(lent_.emplace_back(tensor)));
}

const OnwardArray* CCall::lend(const Attribute* attribute) {
  if (attribute == nullptr || !attribute->has_value()) return nullptr;
  const auto as_tensor = [&]<class T>(const T& value) -> Tensor {
    if constexpr (std::is_arithmetic_v<T>)
      return Tensor::scalar(value);
    else if constexpr (std::is_same_v<T, Ints> || std::is_same_v<T, Floats>)
      return Tensor::of(value);
    else if constexpr (std::is_same_v<T, std::string>)
      return Tensor::borrow(DType::kUInt8, {std::ssize(value)}, value.c_str());
    else if constexpr (std::is_same_v<T, Tensor>)
      return value;
    else
      fail(ErrorCode::kNotImplemented,
           "an operator in C or C++ cannot read '{}', which is a list of strings or a type",
           attribute->name);
  };
  return lend(std::visit(as_tensor, attribute->content));
}

int CCall::share(Team& team, size_t count, double cycles, Body body, void* data) noexcept {
  const bool is_done = guarded([&] {
    require(body != nullptr && count <= INT64_MAX / 2 && cycles >= 0,
            "expected parallel_for to get a body, a count and a cost");
    team.for_ranges(static_cast<int64_t>(count), cycles,
                    [&](int64_t begin, int64_t end) { body(data, begin, end); });
    return true;
  });
  return is_done ? 0 : 1;
}

void CCall::report(const char* message) noexcept {
  guarded([&] { fail(ErrorCode::kFail, "{}", message != nullptr ? message : "it failed"); });
}

}  // namespace onward::frontend
