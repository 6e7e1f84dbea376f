// Slices, joins, padding, gathers and the scatter.

#include <algorithm>

#include "operator.h"

namespace onward::dml::interpreter {
namespace {

/// `element(inputs, index)` gives each of the one output's.
template <class Element>
bool by_index(Operator& op, const View& y, Element element) {
  op.compute = [=](const std::vector<Numbers>& in) {
    std::vector<Numbers> out(1);
    for_each_index(y.sizes, [&](const Sizes& index) { out[0].push_back(element(in, index)); });
    return out;
  };
  return true;
}

View output_like(Operator& op, const TensorDesc* tensor, const View& x) {
  return op.output(tensor, bit(x.type), x.rank(), x.rank());
}

bool is_same_off(size_t axis, Sizes a, const Sizes& b) {
  expect(axis < a.size() && a.size() == b.size(),
         "the Axis must be one of the tensors', which have one DimensionCount");
  a[axis] = b[axis];
  return a == b;
}

/// DirectML counts a negative one from the end, and clamps.
int64_t resolved(Number index, int64_t size) {
  return static_cast<int64_t>(std::clamp<Number>(index < 0 ? index + size : index, 0, size - 1));
}

bool slice(const SliceDesc& d, Operator& op) {
  const View x = op.input(d.InputTensor, kUpTo32 | op.wide(), d.DimensionCount, d.DimensionCount);
  const View y = output_like(op, d.OutputTensor, x);
  Sizes starts = array(d.InputWindowOffsets, x.rank());
  Sizes steps = array(d.InputWindowStrides, x.rank());
  const Sizes strides = packed_strides(x.sizes);
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t window = d.InputWindowSizes[axis];
    expect(window > 0 && starts[axis] + window <= x.sizes[axis],
           "the window must be within the input, and not empty");
    expect(steps[axis] != 0 && y.sizes[axis] <= 1 + (window - 1) / std::abs(steps[axis]),
           "the output is larger than the window gives");
    if (steps[axis] < 0) starts[axis] += window - 1;
    steps[axis] *= strides[axis];
  }
  return by_index(op, y,
                  [first = offset_of(starts, strides), steps](const auto& in, const Sizes& index) {
                    return in[0][first + offset_of(index, steps)];
                  });
}

/// Gives what calls `visit(part, row, count)` for each run of elements, in the order of the whole.
auto runs_of(const View& whole, const std::vector<View>& parts, size_t axis) {
  int64_t total = 0;
  for (const View& part : parts) {
    expect(is_same_off(axis, part.sizes, whole.sizes) && part.type == whole.type,
           "the parts must be like the whole, but for the Axis");
    total += part.sizes[axis];
  }
  expect(total == whole.sizes[axis], "the parts must add up to the whole");
  const int64_t inner = packed_strides(whole.sizes)[axis];
  return [=](const auto& visit) {
    for (int64_t row = 0; row < count_of(whole.sizes) / total / inner; ++row) {
      for (size_t i = 0; i < parts.size(); ++i) visit(i, row, parts[i].sizes[axis] * inner);
    }
  };
}

bool join(const JoinDesc& d, Operator& op) {
  expect(d.InputCount > 0, "there must be an input");
  for (uint32_t i = 0; i < d.InputCount; ++i) op.input(d.InputTensors + i, kUpTo32 | op.wide());
  const auto runs = runs_of(op.output(d.OutputTensor, kUpTo32 | op.wide()), op.inputs(), d.Axis);
  op.compute = [=](const std::vector<Numbers>& in) {
    std::vector<Numbers> out(1);
    runs([&](size_t i, int64_t row, int64_t count) {
      std::copy_n(&in[i][row * count], count, std::back_inserter(out[0]));
    });
    return out;
  };
  return true;
}

bool split(const SplitDesc& d, Operator& op) {
  expect(d.OutputCount > 0, "there must be an output");
  const View x = op.input(d.InputTensor, kUpTo32 | op.wide());
  for (uint32_t i = 0; i < d.OutputCount; ++i) output_like(op, d.OutputTensors + i, x);
  op.compute = [runs = runs_of(x, op.outputs(), d.Axis),
                parts = d.OutputCount](const std::vector<Numbers>& in) {
    std::vector<Numbers> out(parts);
    auto next = in[0].begin();
    runs([&](size_t i, int64_t, int64_t count) {
      out[i].insert(out[i].end(), next, next + count);
      next += count;
    });
    return out;
  };
  return true;
}

bool pad(const PaddingDesc& d, Operator& op) {
  const View x = op.input(d.InputTensor, kUpTo32, d.DimensionCount, d.DimensionCount);
  const View y = output_like(op, d.OutputTensor, x);
  const Sizes starts = array(d.StartPadding, x.rank());
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    expect(y.sizes[axis] == starts[axis] + x.sizes[axis] + d.EndPadding[axis],
           "the output's Sizes must be the padded ones");
    expect(d.PaddingMode != PaddingMode::kReflection ||
               std::max<int64_t>(starts[axis], d.EndPadding[axis]) < x.sizes[axis],
           "a reflection must be smaller than the input");
  }
  return by_index(
      op, y,
      [=, mode = d.PaddingMode, filler = d.PaddingValue](const auto& in, Sizes index) -> Number {
        for (size_t axis = 0; axis < x.rank(); ++axis) {
          const int64_t at = index[axis] - starts[axis];
          const int64_t edge = std::clamp<int64_t>(at, 0, x.sizes[axis] - 1);
          if (at != edge && mode == PaddingMode::kConstant) return filler;
          index[axis] = mode == PaddingMode::kEdge ? edge : 2 * edge - at;
        }
        return in[0][offset_of(index, packed_strides(x.sizes))];
      });
}

bool gather(const GatherDesc& d, Operator& op) {
  const View x = op.input(d.InputTensor, kUpTo32 | op.wide());
  const View indices = op.input(d.IndicesTensor, kWords | kWide, x.rank(), x.rank());
  const View y = output_like(op, d.OutputTensor, x);
  expect(d.Axis < x.rank() && d.IndexDimensions == 1,
         "the interpreter takes one dimension of indices, on an axis of the input");
  const int64_t count = indices.sizes.back();
  expect(count_of(indices.sizes) == count && y.sizes[d.Axis] == count &&
             is_same_off(d.Axis, x.sizes, y.sizes),
         "the output must have the indices' size in place of the Axis");
  return by_index(
      op, y,
      [=, axis = d.Axis, strides = packed_strides(x.sizes)](const auto& in, const Sizes& index) {
        const int64_t shift = resolved(in[1][index[axis]], x.sizes[axis]) - index[axis];
        return in[0][offset_of(index, strides) + shift * strides[axis]];
      });
}

/// Returns a function from an index into the indices to the position in the data that it stands
/// for.
auto element_places(const View& x, const View& indices, size_t axis) {
  expect(is_same_off(axis, x.sizes, indices.sizes),
         "the indices must have the input's Sizes, but for the Axis");
  return [=, strides = packed_strides(x.sizes), own = packed_strides(indices.sizes)](
             const Numbers& given, const Sizes& index) {
    const int64_t shift = resolved(given[offset_of(index, own)], x.sizes[axis]) - index[axis];
    return offset_of(index, strides) + shift * strides[axis];
  };
}

bool gather_elements(const GatherElementsDesc& d, Operator& op) {
  const View x = op.input(d.InputTensor, kUpTo32 | op.wide());
  const View indices = op.input(d.IndicesTensor, kWords | kWide);
  const View y = output_like(op, d.OutputTensor, x);
  expect(y.sizes == indices.sizes, "the output must have the indices' Sizes");
  return by_index(op, y,
                  [place = element_places(x, indices, d.Axis)](const auto& in, const Sizes& index) {
                    return in[0][place(in[1], index)];
                  });
}

bool gather_slices(const GatherSlicesDesc& d, Operator& op) {
  const View x = op.input(d.InputTensor, kUpTo32 | op.wide());
  const View indices = op.input(d.IndicesTensor, kWords | kWide, x.rank(), x.rank());
  const View y = output_like(op, d.OutputTensor, x);
  expect(d.InputDimensionCount == x.rank() && d.IndicesDimensionCount == 3 &&
             d.BatchDimensionCount == 1,
         "the interpreter takes a batch of lists of tuples");
  const int64_t depth = indices.sizes.back();
  const int64_t count = indices.sizes.end()[-2];
  expect(depth < std::ssize(x.sizes) && indices.sizes.end()[-3] == x.sizes[0] &&
             count_of(indices.sizes) == x.sizes[0] * count * depth,
         "the indices must have the input's batch, and tuples that fit the rest of it");
  Sizes expected(depth - 1, 1);
  expected.insert(expected.end(), {x.sizes[0], count});
  expected.insert(expected.end(), x.sizes.begin() + 1 + depth, x.sizes.end());
  expect(y.sizes == expected, "the output's Sizes must be the list's, and then a slice's");
  return by_index(op, y, [=, strides = packed_strides(x.sizes)](const auto& in, Sizes index) {
    const int64_t batch = index[depth - 1];
    const int64_t tuple = (batch * count + index[depth]) * depth;
    index[0] = batch;
    for (int64_t i = 0; i < depth; ++i) index[1 + i] = resolved(in[1][tuple + i], x.sizes[1 + i]);
    return in[0][offset_of(index, strides)];
  });
}

bool scatter(const ScatterDesc& d, Operator& op) {
  const View x = op.input(d.InputTensor, kUpTo32 | op.wide());
  const View indices = op.input(d.IndicesTensor, kWords | kWide);
  expect(op.input(d.UpdatesTensor, bit(x.type)).sizes == indices.sizes &&
             output_like(op, d.OutputTensor, x).sizes == x.sizes,
         "the updates must have the indices' Sizes, and the output the input's");
  op.compute = [=, place = element_places(x, indices, d.Axis)](const std::vector<Numbers>& in) {
    std::vector<Numbers> out = {in[0]};
    auto update = in[2].begin();
    for_each_index(indices.sizes,
                   [&](const Sizes& index) { out[0][place(in[1], index)] = *update++; });
    return out;
  };
  return true;
}

}  // namespace

bool read_movement(const OperatorDesc& d, Operator& op) {
  switch (d.Type) {
    case OperatorType::kSlice:
      return slice(as<SliceDesc>(d), op);
    case OperatorType::kJoin:
      return join(as<JoinDesc>(d), op);
    case OperatorType::kSplit:
      return split(as<SplitDesc>(d), op);
    case OperatorType::kPadding:
      return pad(as<PaddingDesc>(d), op);
    case OperatorType::kGather:
      return gather(as<GatherDesc>(d), op);
    case OperatorType::kGatherElements:
      return gather_elements(as<GatherElementsDesc>(d), op);
    case OperatorType::kGatherSlices:
      return gather_slices(as<GatherSlicesDesc>(d), op);
    case OperatorType::kScatter:
      return scatter(as<ScatterDesc>(d), op);
    default:
      return false;
  }
}

}  // namespace onward::dml::interpreter
