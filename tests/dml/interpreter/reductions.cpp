// Operators that work on the groups of elements that differ only along some axes.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "operator.h"

namespace onward::dml::interpreter {
namespace {

/// `change(values)` edits one group. If `reduces`, its first value is then the group's result.
template <class Change>
bool by_groups(Operator& op, const View& x, const View& y, const Sizes& axes, bool reduces,
               Change change) {
  Sizes kept = x.sizes;
  Sizes along(x.rank(), 1);
  expect(!axes.empty() && std::set(axes.begin(), axes.end()).size() == axes.size() &&
             std::ranges::max(axes) < std::ssize(kept),
         "the axes must be different ones of the input's");
  for (const int64_t axis : axes) std::swap(kept[axis], along[axis]);
  expect(y.sizes == (reduces ? kept : x.sizes),
         "the output's Sizes must be the input's, with 1 where it is reduced");
  op.compute = [=](const std::vector<Numbers>& in) {
    const Sizes strides = packed_strides(x.sizes);
    Sizes members;
    for_each_index(along,
                   [&](const Sizes& index) { members.push_back(offset_of(index, strides)); });
    std::vector<Numbers> out = {reduces ? Numbers() : in[0]};
    for_each_index(kept, [&](const Sizes& index) {
      const int64_t first = offset_of(index, strides);
      Numbers values;
      for (const int64_t member : members) values.push_back(in[0][first + member]);
      change(values);
      if (reduces) out[0].push_back(values[0]);
      for (size_t i = 0; i < members.size() && !reduces; ++i)
        out[0][first + members[i]] = values[i];
    });
    return out;
  };
  return true;
}

Number sum_of(const Numbers& values) {
  return std::accumulate(values.begin(), values.end(), Number{0});
}
Number squares_of(const Numbers& values) {
  return std::inner_product(values.begin(), values.end(), values.begin(), Number{0});
}

bool reduce(const ReduceDesc& d, Operator& op) {
  using enum ReduceFunction;
  const ReduceFunction f = d.Function;
  const unsigned types = f == kMax || f == kMin        ? kUpTo32 | op.wide()
                         : f == kSum || f == kMultiply ? kFloats | kWords | op.wide()
                                                       : kFloats;
  const View x = op.input(d.InputTensor, types);
  return by_groups(op, x, op.output(d.OutputTensor, bit(x.type)), array(d.Axes, d.AxisCount), true,
                   [f](Numbers& v) {
                     if (f == kSum || f == kAverage)
                       v[0] = sum_of(v) / (f == kAverage ? v.size() : 1);
                     if (f == kSumSquare) v[0] = squares_of(v);
                     if (f == kMultiply)
                       v[0] = std::accumulate(v.begin(), v.end(), Number{1}, std::multiplies());
                     if (f == kMax || f == kMin)
                       v[0] = f == kMax ? std::ranges::max(v) : std::ranges::min(v);
                   });
}

bool arg_extreme(const ArgDesc& d, Operator& op, bool is_max) {
  const View x = op.input(d.InputTensor, kUpTo32 | op.wide());
  const bool takes_last = d.AxisDirection == AxisDirection::kDecreasing;
  return by_groups(
      op, x, op.output(d.OutputTensor, kWords | kWide), array(d.Axes, d.AxisCount), true,
      [=](Numbers& v) {
        size_t best = 0;
        for (size_t i = 1; i < v.size(); ++i) {
          if ((is_max ? v[i] > v[best] : v[i] < v[best]) || (takes_last && v[i] == v[best]))
            best = i;
        }
        v[0] = best;
      });
}

bool cumulative_sum(const CumulativeSumDesc& d, Operator& op) {
  const View x = op.input(d.InputTensor,
                          kFloats | bit(DataType::kUInt32) | (op.wide() != 0 ? kWords | kWide : 0));
  const bool is_reversed = d.AxisDirection == AxisDirection::kDecreasing;
  return by_groups(op, x, op.output(d.OutputTensor, bit(x.type)), {d.Axis}, false,
                   [=, is_exclusive = d.HasExclusiveSum != 0](Numbers& v) {
                     Number total = 0;
                     for (size_t i = 0; i < v.size(); ++i) {
                       Number& value = v[is_reversed ? v.size() - 1 - i : i];
                       const Number next = total + value;
                       value = is_exclusive ? total : next;
                       total = next;
                     }
                   });
}

bool softmax(const UnaryDesc& d, Operator& op, bool is_log) {
  const View x = op.input(d.InputTensor, kFloats, 2);
  expect(count_of(x.sizes) == x.sizes.end()[-2] * x.sizes.back(),
         "the effective rank must be at most 2");
  return by_groups(op, x, op.output(d.OutputTensor, bit(x.type)), {std::ssize(x.sizes) - 1}, false,
                   [=](Numbers& v) {
                     const Number top = std::ranges::max(v);
                     double sum = 0;
                     for (Number& each : v) sum += std::exp(static_cast<double>(each -= top));
                     for (Number& each : v)
                       each = is_log ? each - std::log(sum)
                                     : std::exp(static_cast<double>(each)) / sum;
                   });
}

bool normalization(const NormalizationDesc& d, Operator& op) {
  const View x = op.input(d.InputTensor, kFloats);
  std::vector<Sizes> strides;
  for (const TensorDesc* tensor : {d.ScaleTensor, d.BiasTensor}) {
    // Before level 5.2, neither may be null without the other.
    const View factor = op.input(tensor, bit(x.type), x.rank(), x.rank());
    Sizes& own = strides.emplace_back(packed_strides(factor.sizes));
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      expect(factor.sizes[axis] == 1 || factor.sizes[axis] == x.sizes[axis],
             "the scale and the bias must broadcast to the input");
      if (factor.sizes[axis] == 1) own[axis] = 0;
    }
  }
  by_groups(op, x, op.output(d.OutputTensor, bit(x.type)), array(d.Axes, d.AxisCount), false,
            [=](Numbers& v) {
              const Number mean = sum_of(v) / v.size();
              for (Number& each : v) each -= mean;
              const Number deviation =
                  d.NormalizeVariance != 0 ? std::sqrt(squares_of(v) / v.size() + d.Epsilon) : 1;
              for (Number& each : v) each /= deviation;
            });
  op.compute = [=, normalize = op.compute,
                activate = fused_activation(d.FusedActivation)](const std::vector<Numbers>& in) {
    std::vector<Numbers> out = normalize(in);
    auto y = out[0].begin();
    for_each_index(x.sizes, [&](const Sizes& index) {
      *y = activate(in[1][offset_of(index, strides[0])] * *y + in[2][offset_of(index, strides[1])]);
      ++y;
    });
    return out;
  };
  return true;
}

}  // namespace

bool read_reductions(const OperatorDesc& d, Operator& op) {
  using enum OperatorType;
  switch (d.Type) {
    case kReduce:
      return reduce(as<ReduceDesc>(d), op);
    case kArgMax:
    case kArgMin:
      return arg_extreme(as<ArgDesc>(d), op, d.Type == kArgMax);
    case kCumulativeSum:
      return cumulative_sum(as<CumulativeSumDesc>(d), op);
    case kSoftmax:
    case kLogSoftmax:
      return softmax(as<UnaryDesc>(d), op, d.Type == kLogSoftmax);
    case kNormalization:
      return normalization(as<NormalizationDesc>(d), op);
    default:
      return false;
  }
}

}  // namespace onward::dml::interpreter
