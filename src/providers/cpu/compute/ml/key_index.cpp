#include "providers/cpu/compute/ml/key_index.h"

#include <bit>
#include <cmath>

#include "base/numbers/visit.h"

namespace onward::cpu {
namespace {

template <class T>
uint64_t code_of(T number) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(number)) return UINT64_MAX;
    return number == 0 ? 0 : std::bit_cast<uint64_t>(static_cast<double>(number));
  } else {
    return static_cast<uint64_t>(number);
  }
}

/// Calls `visit(i, code, name)` for each item.
template <class Visit>
void for_each_code(DType dtype, const std::byte* items, int64_t count, const Visit& visit) {
  if (dtype == DType::kString) {
    const auto* names = reinterpret_cast<const std::string*>(items);
    for (int64_t i = 0; i < count; ++i) visit(i, std::hash<std::string>()(names[i]), &names[i]);
    return;
  }
  visit_number(dtype, [&]<class T>() {
    const auto* numbers = reinterpret_cast<const T*>(items);
    for (int64_t i = 0; i < count; ++i) visit(i, code_of(numbers[i]), nullptr);
  });
}

}  // namespace

KeyIndex::KeyIndex(Tensor keys) : keys_(std::move(keys)) {
  require(size() <= INT32_MAX, "expected at most {} keys, got {}", INT32_MAX, size());
  slots_.resize(std::bit_ceil(static_cast<size_t>(2 * size() + 1)));
  for_each_code(keys_.dtype(), keys_.bytes(), size(),
                [&](int64_t i, uint64_t code, const std::string* name) {
                  slots_[slot_of(code, name)] = {code, static_cast<uint32_t>(i)};
                });
}

size_t KeyIndex::slot_of(uint64_t code, const std::string* name) const {
  // Floats differ in their high bits and integers in their low ones, so both must reach the mask.
  constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
  const size_t mask = slots_.size() - 1;
  for (size_t i = (code ^ code >> 32) * kOdd >> 32 & mask;; i = (i + 1) & mask) {
    const Slot& slot = slots_[i];
    if (slot.position == kEmpty) return i;
    if (slot.code == code && (!name || *name == keys_.data<std::string>()[slot.position])) return i;
  }
}

void KeyIndex::find(DType dtype, const std::byte* items, int64_t count, int64_t* positions) const {
  require((dtype == DType::kString) == (keys_.dtype() == DType::kString) &&
              is_float(dtype) == is_float(keys_.dtype()),
          "expected items like the {} keys, got {}", keys_.dtype(), dtype);
  for_each_code(dtype, items, count, [&](int64_t i, uint64_t code, const std::string* name) {
    positions[i] = std::min<int64_t>(slots_[slot_of(code, name)].position, size());
  });
}

Ints KeyIndex::find(const Tensor& items) const {
  Ints positions(items.size());
  find(items.dtype(), items.bytes(), items.size(), positions.data());
  return positions;
}

}  // namespace onward::cpu
