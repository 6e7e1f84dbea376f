// Operators that read a shape, change it, or make a tensor from one.

#include <cmath>

#include "ops/families.h"
#include "ops/geometry.h"

namespace onward::ops {
namespace {

/// Returns the shape that input `i` spells out. An entry that could be negative, and so mean
/// something other than itself, is none. The result is none if even the length is unknown.
std::optional<std::vector<std::optional<Dim>>> requested_shape(const Inference& c, size_t i) {
  const std::optional<int64_t> length = c.size(i);
  if (!length) return std::nullopt;
  require(c.rank(i) <= 1 && *length <= kMaxRank,
          "expected the shape to be a vector of at most {} numbers, got a tensor of shape {}",
          kMaxRank, c.shape(i));
  std::vector<std::optional<Dim>> entries(*length);
  if (const auto elements = c.elements(i)) {
    for (int64_t k = 0; k < *length; ++k) {
      const Dim& entry = (*elements)[k];
      if (entry.is_constant() || entry.is_nonnegative()) entries[k] = entry;
    }
  }
  return entries;
}

std::optional<Dims> requested_dims(const Inference& c, size_t i) {
  const auto entries = requested_shape(c, i);
  if (!entries) return std::nullopt;
  Dims dims;
  for (const auto& entry : *entries) dims.push_back(entry ? *entry : Dim::unknown());
  return dims;
}

/// Returns what the -1 of a Reshape with `allowzero` stands for, beside the `others`. If one of
/// those is 0, any size would fit, and ONNX leaves the choice open. As in onnxruntime, the input's
/// other sizes then decide, so that an empty batch gets the shape that a full one would.
Dim size_beside_zeros(const Dims& input, const Dims& others) {
  const Dim quotient = product(input) / product(others);
  Dims left = input;
  Dim divisor = 1;
  for (const Dim& size : others) {
    if (const auto twin = std::ranges::find(left, size); twin != left.end()) {
      left.erase(twin);
    } else if (size != 0) {
      divisor = divisor * size;
    }
  }
  if (!divisor.is_constant())
    return quotient * product(others) == product(input) ? Dim::unknown() : quotient;
  if (product(others) == 0 && !to_ints(left)) return Dim::unknown();
  Dim size = product(left) / divisor;
  require(product(others) != 0 || size * divisor == product(left),
          "cannot reshape {} to sizes {} with one of them inferred", input, others);
  return size;
}

/// Returns what the -1 of a Reshape without `allowzero` stands for. The `others` are the sizes that
/// the `entries` give, which differ where an entry is 0 and so copies a size. If the entries divide
/// the input's `size`, such a 0 means that the input is empty, and the -1 is 0 too.
Dim size_beside_copies(const Dim& size, const Dims& others,
                       const std::vector<std::optional<Dim>>& entries) {
  Dim quotient = size / product(others);
  if (quotient.is_constant() || quotient * product(others) == size) return quotient;
  Dim divisor = 1;
  Dim is_filled = 1;
  for (size_t axis = 0; axis < others.size(); ++axis) {
    const std::optional<Dim>& entry = entries[axis];
    const bool may_copy = entry && !entry->is_constant() && *entry != others[axis];
    divisor = divisor * (may_copy ? *entry : others[axis]);
    if (may_copy) is_filled = is_filled * min(*entry, 1);
  }
  return size / divisor * divisor == size ? size / divisor * is_filled : quotient;
}

void reshape_shapes(Inference& c) {
  const auto entries = requested_shape(c, 1);
  if (!entries) return;
  const std::optional<Dims>& input = c.in(0).shape;
  const bool allows_zero = c.node.flag("allowzero");
  Dims shape;
  std::optional<size_t> inferred;
  for (const std::optional<Dim>& entry : *entries) {
    const size_t axis = shape.size();
    if (!entry) {
      shape.push_back(Dim::unknown());
    } else if (*entry == -1) {
      require(!inferred, "at most one dimension may be -1");
      inferred = axis;
      shape.emplace_back(1);
    } else {
      require(entry->is_nonnegative(), "a dimension may be -1, but no less");
      // A 0 copies the input's size, also if it is computed and so not yet known to be 0.
      const bool may_copy = !allows_zero && (!input || axis < input->size());
      require(may_copy || allows_zero || *entry != 0, "the 0 at axis {} has no dimension to copy",
              axis);
      shape.push_back(may_copy ? nonzero_or(*entry, input ? (*input)[axis] : Dim::unknown())
                               : *entry);
    }
  }
  const Dim size = input ? product(*input) : Dim::unknown();
  const Dim rest = product(shape);
  if (inferred && allows_zero && input && !differ(rest, 0)) {
    shape[*inferred] = size_beside_zeros(*input, shape);
  } else if (inferred) {
    shape[*inferred] = size_beside_copies(size, shape, *entries);
  }
  const bool ambiguous = inferred && rest == 0 && !allows_zero;
  if (ambiguous || (size.is_constant() && differ(size, product(shape)))) {
    if (inferred) shape[*inferred] = -1;
    fail(ErrorCode::kInvalidArgument, "cannot reshape {} to {}", input.value_or(Dims{size}), shape);
  }
  c.set_shape(std::move(shape));
}

void flatten_shapes(Inference& c) {
  if (!c.in(0).shape) return c.set_shape(unknown_dims(2));
  const int64_t rank = c.rank(0);
  int64_t axis = c.node.integer("axis");
  if (axis != rank) axis = resolve_axis(axis, rank);
  c.set_shape({product(c.shape(0), 0, axis), product(c.shape(0), axis, rank)});
}

void squeeze_shapes(Inference& c) {
  Dims shape = c.shape(0);
  if (!c.has(1) || c.size(1) == 0) {
    const auto may_be_one = [](const Dim& dim) { return dim != 1 && !differ(dim, 1); };
    if (std::ranges::any_of(shape, may_be_one)) return;
    std::erase(shape, Dim(1));
  } else if (const auto given = c.ints(1)) {
    Ints axes = resolve_axes(*given, c.rank(0));
    std::ranges::sort(axes, std::greater());
    for (const int64_t axis : axes) {
      require(!differ(shape[axis], 1), "cannot squeeze axis {} of shape {}", axis, c.shape(0));
      shape.erase(shape.begin() + axis);
    }
  } else {
    return;
  }
  c.set_shape(std::move(shape));
}

void unsqueeze_shapes(Inference& c) {
  const auto given = c.ints(1);
  if (!given) return;
  require(std::ssize(*given) <= kMaxRank, "a tensor has at most {} axes", kMaxRank);
  Ints axes = resolve_axes(*given, c.rank(0) + std::ssize(*given));
  std::ranges::sort(axes);
  Dims shape = c.shape(0);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  c.set_shape(std::move(shape));
}

void expand_shapes(Inference& c) {
  if (const auto target = requested_dims(c, 1)) c.set_shape(broadcast(c.shape(0), *target));
}

Tensor fill_value(const Node& node) {
  const Tensor value = node.has("value") ? node.tensor("value") : Tensor::scalar(0.0F);
  return value.reshaped({});
}

Dim range_length(const Inference& c) {
  if (is_integer(c.dtype(0))) {
    const auto start = c.elements(0);
    const auto limit = c.elements(1);
    const auto step = c.ints(2);
    if (!start || !limit || !step) return Dim::unknown();
    require((*step)[0] != 0, "the step must not be zero");
    const int64_t sign = (*step)[0] > 0 ? 1 : -1;
    return (max(((*limit)[0] - (*start)[0]) * sign, 0) - 1) / (Dim((*step)[0]) * sign) + 1;
  }
  if (!c.constant(0) || !c.constant(1) || !c.constant(2)) return Dim::unknown();
  // The distance is rounded to the type, as it is in numpy.
  double distance = c.constant(1)->to_double() - c.constant(0)->to_double();
  if (c.dtype(0) != DType::kFloat64) distance = static_cast<float>(distance);
  const double length = std::ceil(distance / c.constant(2)->to_double());
  require(length < 0x1p56, "the range does not end");
  return static_cast<int64_t>(std::max(length, 0.0));
}

void range_shapes(Inference& c) {
  for (size_t i = 0; i < 3; ++i) {
    require(c.size(i).value_or(1) == 1, "expected start, limit and delta to be single numbers");
  }
  c.set_shape({range_length(c)});
}

void define_views(OpRegistry& ops) {
  const auto add = [&](const char* name, int since, const char* signature, Attributes attributes,
                       void (*shapes)(Inference&), unsigned traits = 0) {
    ops.add({.name = name,
             .since = since,
             .signature = signature,
             .attributes = std::move(attributes),
             .traits = kView | traits,
             .shapes = shapes,
             .elements = same_elements});
  };
  add("Reshape", 14, "T, #int64 -> T", {{"allowzero", 0}}, reshape_shapes, kAnyRank);
  add("Flatten", 11, "T -> T", {{"axis", 1}}, flatten_shapes, kAnyRank);
  add("Squeeze", 13, "T, #int64? -> T", {}, squeeze_shapes);
  add("Unsqueeze", 13, "T, #int64 -> T", {}, unsqueeze_shapes);
}

}  // namespace

void define_shapes(OpRegistry& ops) {
  define_views(ops);
  ops.add({.name = "Shape",
           .since = 15,
           .signature = "any -> int64",
           .attributes = {{"start", 0}, "end"},
           .traits = kReadsShape | kAnyRank,
           .shapes =
               [](Inference& c) {
                 if (!c.in(0).shape) return c.set_shape(unknown_dims(1));
                 const auto [begin, end] = shape_range(c.node, c.rank(0));
                 c.set_shape({end - begin});
               },
           .elements =
               [](Inference& c) {
                 const auto [begin, end] = shape_range(c.node, c.rank(0));
                 c.out().elements.emplace(c.shape(0).begin() + begin, c.shape(0).begin() + end);
               }});
  ops.add({.name = "Size",
           .signature = "any -> int64",
           .traits = kReadsShape | kAnyRank,
           .shapes = [](Inference& c) { c.set_shape({}); },
           .elements =
               [](Inference& c) {
                 if (c.in(0).shape) c.out().elements = Dims{product(c.shape(0))};
               }});
  ops.add({.name = "Expand", .since = 8, .signature = "T, #int64 -> T", .shapes = expand_shapes});
  ops.add({.name = "ConstantOfShape",
           .since = 9,
           .signature = "#int64 -> *",
           .attributes = {"value"},
           .types = [](Inference& c) { c.out().type.dtype = fill_value(c.node).dtype(); },
           .shapes = [](Inference& c) { c.out().shape = requested_dims(c, 0); },
           .elements =
               [](Inference& c) {
                 c.out().elements.emplace(product(*c.out().shape).value(),
                                          fill_value(c.node).to_int());
               },
           .decompose = [](Builder& b, const Node& node) -> Values {
             return {b.op("Expand", {b.constant(fill_value(node)), node.input(0)})};
           }});
  ops.add({.name = "Range",
           .since = 11,
           .signature = "#T:number, #T, #T -> T",
           .attributes = {{"stash_type", 1}},
           .shapes = range_shapes});
}

}  // namespace onward::ops
