#include "hostile.h"

#include <array>
#include <cmath>
#include <cstring>

#include "base/error.h"

namespace onward::fuzz {

int64_t Hostile::integer(int64_t old) {
  constexpr std::array kPowers = {7,  8,  12, 15, 16, 20, 24, 30, 31,
                                  31, 32, 32, 40, 56, 61, 62, 63, 63};
  const uint64_t step = below(3) - 1;
  const uint64_t power = (uint64_t{1} << pick(kPowers)) + step;
  const std::array<uint64_t, 8> options = {
      old + step, 0 - static_cast<uint64_t>(old), below(3), below(9) - 4, below(70), power, power,
      0 - power};
  return static_cast<int64_t>(pick(options));
}

double Hostile::real(double old) {
  constexpr std::array<double, 12> kEdges = {0,     -0.0, 1,    -1,    0.5,      1e-45,
                                             1e-10, 1e10, 3e38, 1e300, HUGE_VAL, NAN};
  const std::array options = {pick(kEdges), -pick(kEdges), old * 2, old / 3,
                              static_cast<double>(integer())};
  return pick(options);
}

int64_t Hostile::length(int64_t old) {
  constexpr std::array<int64_t, 14> kLengths = {0, 0, 1, 1, 2, 3, 4, 7, 8, 9, 16, 17, 33, 65};
  return one_in(3) && old < 1000 ? std::abs(old + static_cast<int64_t>(below(3)) - 1)
                                 : pick(kLengths);
}

DType Hostile::dtype() {
  using enum DType;
  constexpr std::array kCommon = {kFloat32, kFloat64, kFloat16, kInt64,
                                  kInt32,   kUInt8,   kInt8,    kBool};
  return one_in(3) ? static_cast<DType>(1 + below(kDTypeCount - 1)) : pick(kCommon);
}

Tensor Hostile::with_other_elements(const Tensor& old) {
  if (old.dtype() == DType::kString) {
    const std::array<std::string, 6> words = {
        "", " ", "\xFF\xC3", "\xE2\x82", std::string(3, '\0'), "1e999"};
    std::vector<std::string> all(old.span<std::string>().begin(), old.span<std::string>().end());
    edit(all, [&](const std::string& word) {
      return one_in(2) ? pick(words) : word + word + pick(words);
    });
    return Tensor::of(all);
  }
  if (is_float(old.dtype())) {
    std::vector<double> all = old.to_doubles();
    edit(all, [&](double x) { return real(x); });
    return Tensor::of(all).cast(old.dtype());
  }
  Ints all = old.to_ints();
  edit(all, [&](int64_t x) { return integer(x); });
  return Tensor::of(all).cast(old.dtype());
}

Tensor Hostile::tensor(const Tensor& old) {
  Shape shape = old.shape();
  switch (below(10)) {
    case 0:
      return old.cast(dtype());
    case 1:
    case 2:
      edit(shape, [&](int64_t x) { return length(x); });
      return refilled(old, shape);
    case 3:
      // An empty tensor is free to be vast along its other axes.
      edit(shape, [&](int64_t) { return integer() & INT64_MAX; });
      if (!shape.empty()) pick(shape) = 0;
      return refilled(old, shape);
    default:
      const Tensor changed = with_other_elements(old);
      return old.rank() == 1 ? changed : refilled(changed, shape);
  }
}

Tensor refilled(const Tensor& old, const Shape& shape) {
  require(element_count(shape) <= 8192, "too large");
  const bool is_text = old.dtype() == DType::kString;
  Tensor made = is_text ? Tensor(old.dtype(), shape) : Tensor::zeros(old.dtype(), shape);
  for (int64_t i = 0; i < made.size() && old.size() > 0; i += old.size()) {
    copy_elements(old.dtype(), old.owned().bytes(), made.bytes() + i * size_of(old.dtype()),
                  std::min(old.size(), made.size() - i));
  }
  return made;
}

}  // namespace onward::fuzz
