// NonZero and Unique. As in numpy, NaN sorts above every number.

#include <algorithm>
#include <numeric>

#include "providers/cpu/kernels/arithmetic.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

template <class T>
bool sorts_before(const T& a, const T& b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(b)) return !std::isnan(a);
  }
  return a < b;
}

Tensor flags_of(const Tensor& x) {
  if (x.dtype() != DType::kString) return x.cast(DType::kBool);
  Tensor flags(DType::kBool, x.shape());
  for (int64_t i = 0; i < x.size(); ++i) flags.data<bool>()[i] = !x.data<std::string>()[i].empty();
  return flags;
}

std::vector<Datum> non_zero(const DynamicCall& call) {
  const Tensor mask = flags_of(call.tensor(0));
  const std::span flags(reinterpret_cast<const uint8_t*>(mask.bytes()), mask.size());
  const int64_t count = std::ranges::count_if(flags, [](uint8_t flag) { return flag != 0; });
  const Tensor result = call.allocate(DType::kInt64, {mask.rank(), count});
  if (result.size() == 0) return {result};
  const int64_t width = mask.shape().back();
  const Shape rows(mask.shape().begin(), mask.shape().end() - 1);
  int64_t* columns = result.data<int64_t>() + rows.size() * count;
  Ints row(rows.size());
  for (int64_t start = 0, found = 0; found < count; start += width, next_index(row, rows)) {
    const int64_t first = found;
    // Each column is written, and is kept only if its flag is set. A branch would be mispredicted.
    for (int64_t i = 0; i < width && found < count; ++i) {
      columns[found] = i;
      found += flags[start + i] != 0 ? 1 : 0;
    }
    for (size_t axis = 0; axis < rows.size(); ++axis)
      std::fill_n(result.data<int64_t>() + axis * count + first, found - first, row[axis]);
  }
  return {result};
}

/// Slices sees a tensor as [outer, count, inner], and compares and selects its `count` slices.
struct Slices {
  int64_t outer;
  int64_t count;
  int64_t inner;

  template <class T>
  std::function<bool(int64_t, int64_t)> order(const T* x) const {
    if (outer * inner == 1) return [x](int64_t a, int64_t b) { return sorts_before(x[a], x[b]); };
    return [*this, x](int64_t a, int64_t b) {
      for (int64_t i = 0; i < outer * inner; ++i) {
        const T* row = x + i / inner * count * inner + i % inner;
        if (sorts_before(row[a * inner], row[b * inner])) return true;
        if (sorts_before(row[b * inner], row[a * inner])) return false;
      }
      return false;
    };
  }

  void pick(const Tensor& x, const Ints& chosen, const Tensor& result) const {
    const size_t bytes = inner * size_of(x.dtype());
    std::byte* target = result.bytes();
    for (int64_t block = 0; block < outer; ++block) {
      for (const int64_t i : chosen) {
        copy_elements(x.dtype(), x.bytes() + (block * count + i) * bytes, target, inner);
        target += bytes;
      }
    }
  }
};

/// Empty slices are all equal. Any axis of `x` may be vast, so none is walked.
std::vector<Datum> unique_of_empty(const DynamicCall& call, const Tensor& x, int64_t axis) {
  const int64_t count = x.shape()[axis];
  const int64_t distinct = std::min<int64_t>(count, 1);
  Shape shape = x.shape();
  shape[axis] = distinct;
  const Tensor inverse = call.allocate(DType::kInt64, {call.node.outputs().size() > 2 ? count : 0});
  std::fill_n(inverse.data<int64_t>(), inverse.size(), 0);
  return {call.allocate(x.dtype(), shape), Tensor::of(Ints(distinct, 0)), inverse,
          Tensor::of(Ints(distinct, count))};
}

std::vector<Datum> unique(const DynamicCall& call) {
  const Node& node = call.node;
  const Tensor x =
      node.has("axis") ? call.tensor(0) : call.tensor(0).reshaped({call.tensor(0).size()});
  const int64_t axis = node.has("axis") ? resolve_axis(node.integer("axis"), x.rank()) : 0;
  if (x.size() == 0) return unique_of_empty(call, x, axis);
  const Slices slices = {product(x.shape(), 0, axis), x.shape()[axis],
                         product(x.shape(), axis + 1)};
  const auto before =
      x.dtype() == DType::kString
          ? slices.order(x.data<std::string>())
          : visit_number_or_bool(x.dtype(), [&]<class T>() { return slices.order(x.data<T>()); });

  // Sorting finds, for each slice, the first one that equals it.
  Ints sorted = iota(0, slices.count);
  std::ranges::stable_sort(sorted, before);
  Ints firsts;
  Ints inverse(slices.count);
  for (const int64_t i : sorted) {
    if (firsts.empty() || before(firsts.back(), i)) firsts.push_back(i);
    inverse[i] = firsts.back();
  }
  if (!node.flag("sorted")) std::ranges::sort(firsts);
  Ints order_of(slices.count);
  for (int64_t i = 0; i < std::ssize(firsts); ++i) order_of[firsts[i]] = i;
  Ints counts(firsts.size());
  for (int64_t& entry : inverse) ++counts[entry = order_of[entry]];

  Shape shape = x.shape();
  shape[axis] = std::ssize(firsts);
  const Tensor values = call.allocate(x.dtype(), shape);
  slices.pick(x, firsts, values);
  return {values, Tensor::of(firsts), Tensor::of(inverse), Tensor::of(counts)};
}

}  // namespace

void add_searching(KernelTable& table) {
  table.add("NonZero", any_type, non_zero);
  table.add(
      "Unique",
      [](const Node& node) {
        return native_numbers_or_bool(node) || node.input(0)->dtype() == DType::kString;
      },
      unique);
}

}  // namespace onward::cpu
