// Operators that read or write at positions that a tensor lists.

#include "ops/families.h"

namespace onward::ops {
namespace {

void gather_shapes(Inference& c) {
  Dims shape = c.shape(0);
  const auto position =
      shape.erase(shape.begin() + resolve_axis(c.node.integer("axis"), c.rank(0)));
  shape.insert(position, c.shape(1).begin(), c.shape(1).end());
  c.set_shape(std::move(shape));
}

void gather_elements(Inference& c) {
  const auto& elements = c.in(0).elements;
  const auto indices = elements ? c.ints(1) : std::nullopt;
  if (!indices) return;
  const int64_t size = std::ssize(*elements);
  Dims taken;
  for (const int64_t index : *indices) {
    if (index < -size || index >= size) return;
    taken.push_back((*elements)[index < 0 ? index + size : index]);
  }
  c.out().elements = std::move(taken);
}

/// Checks, for GatherElements and ScatterElements, that each index sits at a position that the data
/// has too.
void check_element_indices(const Inference& c) {
  c.require_rank(1, c.rank(0), "the indices");
  const int64_t axis = resolve_axis(c.node.integer("axis"), c.rank(0));
  for (int64_t i = 0; i < c.rank(0); ++i) {
    require(i == axis || !(c.shape(1)[i] - c.shape(0)[i] - 1).is_nonnegative(),
            "indices of shape {} are larger than data of shape {}", c.shape(1), c.shape(0));
  }
}

/// Returns the shape of the slices that GatherND and ScatterND's indices select.
std::optional<Dims> indexed_slices(const Inference& c, int64_t batch) {
  const Dims& data = c.shape(0);
  const Dims& indices = c.shape(1);
  require(batch >= 0 && batch < std::min(c.rank(0), c.rank(1)),
          "indices of shape {} with {} batch axes do not suit data of shape {}", indices, batch,
          data);
  if (!indices.back().is_constant()) return std::nullopt;
  const int64_t depth = indices.back().value();
  require(depth <= c.rank(0) - batch,
          "indices of shape {} name more axes than data of shape {} has", indices, data);
  Dims shape(indices.begin(), indices.end() - 1);
  for (int64_t i = 0; i < batch; ++i) shape[i] = unify(data[i], shape[i], "the batch dimensions");
  shape.insert(shape.end(), data.begin() + batch + depth, data.end());
  return shape;
}

/// A mean is a sum of the values, over a sum of ones. The other reductions are primitive.
Values scatter_mean(Builder& b, const Node& node) {
  if (node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"}) != 5) return {};
  const DType dtype = node.input(0)->dtype();
  require(is_float(dtype) || is_integer(dtype), "there is no mean of {}", dtype);
  const DType wide = is_float(dtype)            ? DType::kFloat64
                     : is_signed_integer(dtype) ? DType::kInt64
                                                : DType::kUInt64;
  Attributes attributes = node.attributes();
  set_attribute(attributes, {"reduction", "add"});
  const auto total = [&](FunctionRef<Expr(Expr)> term) {
    return b.op(node.op().name, {term(b(node.input(0))), node.input(1), term(b(node.input(2)))},
                attributes);
  };
  const Expr sum = total([&](Expr x) { return x.cast(wide); });
  const Expr count = total([&](Expr x) { return filled(b, wide, 1, {x.dims()}); });
  return {((is_float(dtype) ? sum : sum - sum.with("Mod", count)) / count).cast(dtype)};
}

void tensor_scatter_shapes(Inference& c) {
  const int64_t axis = resolve_axis(c.node.integer("axis"), c.rank(0));
  require(axis > 0, "the sequence axis cannot be the batch axis");
  c.node.choice("mode", {"linear", "circular"});
  c.require_rank(1, c.rank(0), "the update");
  Dims shape = c.shape(0);
  shape[axis] = c.shape(1)[axis];
  c.require_shape(1, shape, "the update");
  if (c.has(2)) c.require_shape(2, {shape[0]}, "the write indices");
  same_shape(c);
}

/// Writes the update's rows into the cache, each sample's from its own position on.
Values tensor_scatter(Builder& b, const Node& node) {
  const Expr cache = b(node.input(0));
  const Expr update = b(node.input(1));
  const int64_t rank = std::ssize(cache->shape());
  const int64_t axis = resolve_axis(node.integer("axis"), rank);
  Expr slots = positions(update.dim(axis)).unsqueeze(iota(1, rank - axis));
  if (node.input(2) != nullptr) slots = slots + b(node.input(2)).unsqueeze(iota(1, rank));
  if (node.choice("mode", {"linear", "circular"}) == 1) slots = slots.with("Mod", cache.dim(axis));
  return {b.op("ScatterElements", {cache, slots.with("Expand", update.dims()), update},
               {{"axis", axis}})};
}

}  // namespace

void define_indexing(OpRegistry& ops) {
  ops.add({.name = "Gather",
           .since = 11,
           .signature = "T, index -> T",
           .attributes = {{"axis", 0}},
           .shapes = gather_shapes,
           .elements = gather_elements});
  ops.add({.name = "GatherElements",
           .since = 11,
           .signature = "T, index -> T",
           .attributes = {{"axis", 0}},
           .shapes = [](Inference& c) {
             check_element_indices(c);
             c.set_shape(c.shape(1));
           }});
  ops.add({.name = "GatherND",
           .since = 12,
           .signature = "T, index -> T",
           .attributes = {{"batch_dims", 0}},
           .shapes = [](Inference& c) {
             c.out().shape = indexed_slices(c, c.node.integer("batch_dims"));
           }});
  ops.add({.name = "ScatterElements",
           .since = 11,
           .signature = "T, index, T -> T",
           .attributes = {{"axis", 0}, {"reduction", "none"}},
           .shapes =
               [](Inference& c) {
                 check_element_indices(c);
                 c.require_shape(2, c.shape(1), "the updates");
                 same_shape(c);
               },
           .decompose = scatter_mean});
  ops.add({.name = "ScatterND",
           .since = 11,
           .signature = "T, index, T -> T",
           .attributes = {{"reduction", "none"}},
           .shapes =
               [](Inference& c) {
                 if (const auto shape = indexed_slices(c, 0))
                   c.require_shape(2, *shape, "the updates");
                 same_shape(c);
               },
           .decompose = scatter_mean});
  ops.add({.name = "TensorScatter",
           .since = 24,
           .signature = "T, T, int64? -> T",
           .attributes = {{"axis", -2}, {"mode", "linear"}},
           .shapes = tensor_scatter_shapes,
           .decompose = tensor_scatter});
}

}  // namespace onward::ops
