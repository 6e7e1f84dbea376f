// Operators that sample images, pool regions of them, or choose among boxes.

#include "ops/image/images.h"

#include "ops/decomposition.h"
#include "ops/families.h"

namespace onward::ops {
namespace {

/// The work for one point is exponential in the number of axes.
constexpr int64_t kMaxSampledAxes = 6;
constexpr int64_t kMaxSamplingRatio = 256;

void grid_sample_shapes(Inference& c) {
  interpolation_of(c.node);
  border_of(c.node);
  const int64_t rank = c.rank(0);
  require(rank >= 3 && rank <= kMaxSampledAxes + 2,
          "expected batch, channel and 1 to {} spatial axes, got shape {}", kMaxSampledAxes,
          c.shape(0));
  c.require_rank(1, rank, "the grid");
  const Dims& grid = c.shape(1);
  require(!differ(grid.back(), rank - 2), "expected {} coordinates for each point, got shape {}",
          rank - 2, grid);
  Dims shape = {unify(c.shape(0)[0], grid[0], "the batches of the input and the grid"),
                c.shape(0)[1]};
  shape.insert(shape.end(), grid.begin() + 1, grid.end() - 1);
  c.set_shape(std::move(shape));
}

/// Kernels need the image and the grid in one floating-point type.
Values grid_sample_in_float64(Builder& b, const Node& node) {
  const DType dtype = node.input(0)->dtype();
  if (dtype == node.input(1)->dtype()) return {};
  const Values inputs = {b(node.input(0)).cast(DType::kFloat64),
                         b(node.input(1)).cast(DType::kFloat64)};
  return {b.op("GridSample", inputs, node.attributes()).cast(dtype)};
}

void affine_grid_shapes(Inference& c) {
  c.require_rank(1, 1, "the size");
  const auto rank = c.size(1);
  if (!rank) return;
  require(*rank == 4 || *rank == 5, "expected the size to have 4 or 5 entries, got {}", *rank);
  Dims shape = c.elements(1).value_or(unknown_dims(*rank));
  c.require_shape(0, {shape[0], *rank - 2, *rank - 1}, "theta");
  shape.erase(shape.begin() + 1);
  shape.emplace_back(*rank - 2);
  c.set_shape(std::move(shape));
}

void set_pooled_shape(Inference& c, const Ints& pooled, int64_t columns) {
  c.require_rank(0, 4, "the input");
  c.require_shape(1, {Dim::unknown(), columns}, "the regions");
  require(pooled.size() == 2 && pooled[0] > 0 && pooled[1] > 0,
          "expected a positive height and width for the output, got {}", pooled);
  c.set_shape({c.shape(1)[0], c.shape(0)[1], pooled[0], pooled[1]});
}

void roi_align_shapes(Inference& c) {
  c.node.choice("mode", {"avg", "max"});
  c.node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"});
  const int64_t ratio = c.node.integer("sampling_ratio");
  require(ratio <= kMaxSamplingRatio, "expected 'sampling_ratio' to be at most {}, got {}",
          kMaxSamplingRatio, ratio);
  set_pooled_shape(c, {c.node.integer("output_height"), c.node.integer("output_width")}, 4);
  c.require_shape(2, {c.shape(1)[0]}, "the batch indices");
}

/// Returns each pixel's share of each of RoiAlign's bins along an axis, as [regions, bins, pixels].
Expr shares_of_bins(Builder& b, const Node& node, int64_t axis) {
  const DType type = node.input(1)->dtype();
  const bool is_centred = node.string("coordinate_transformation_mode") == "half_pixel";
  const int64_t bins = node.integer(axis == 2 ? "output_height" : "output_width");
  const Expr corners = (b(node.input(1)) * node.real("spatial_scale") - (is_centred ? 0.5 : 0))
                           .reshape({-1, 4, 1, 1});
  const Expr start = corners.slice(1, 3 - axis, 4 - axis);
  const Expr extent = corners.slice(1, 5 - axis, 6 - axis) - start;
  const Expr one = start.like(1);
  const Expr width = (is_centred ? extent : extent.with("Max", one)) / static_cast<double>(bins);
  const auto ratio = static_cast<double>(node.integer("sampling_ratio"));
  const Expr count = ratio > 0 ? one.like(ratio) : width.then("Ceil");
  const Expr most = count.then("ReduceMax", {{"keepdims", 0}}).with("Max", one);
  const Expr samples = b.op("Range", {one.like(0), most, one}).unsqueeze({1}) + 0.5;
  const Expr divisor = count.with("Max", one);
  const Expr x =
      start + (positions(b.ints({bins})).cast(type).unsqueeze({1, 2}) + samples / divisor) * width;
  const Expr pixels = b(node.input(0)).dim(axis);
  const Expr size = pixels.cast(type).reshape({});
  const Expr counts = samples.with("Less", count)
                          .with("And", x.with("GreaterOrEqual", one.like(-1)))
                          .with("And", x.with("LessOrEqual", size));
  const Expr distances = b.op("Clip", {x, one.like(0), size - 1}) - positions(pixels).cast(type);
  return ((one - distances.then("Abs")).then("Relu") * counts.cast(type) / divisor)
      .reduce("ReduceSum", {2}, false);
}

/// A mean over a bin is a product along each axis, and so is its gradient.
Values spread_over_regions(Builder& b, const Node& node) {
  if (node.string("mode") == "max") return {};
  const Expr is_own = b(node.input(2))
                          .unsqueeze({1})
                          .with("Equal", positions(b(node.input(0)).dim(0)))
                          .cast(node.input(0)->dtype());
  const auto sum = [&](const char* equation, Value* x, Value* y) {
    return b.op("Einsum", {x, y}, {{"equation", equation}});
  };
  return {sum("rnih,rciw->nchw", sum("rn,rih->rnih", is_own, shares_of_bins(b, node, 2)),
              sum("rcij,rjw->rciw", node.input(3), shares_of_bins(b, node, 3)))};
}

}  // namespace

Border border_of(const Node& node) {
  return static_cast<Border>(node.choice("padding_mode", {"zeros", "border", "reflection"}));
}

void define_images(OpRegistry& ops) {
  ops.add({.name = "GridSample",
           .since = 20,
           .signature = "T, float -> T",
           .attributes = {{"align_corners", 0}, {"mode", "linear"}, {"padding_mode", "zeros"}},
           .shapes = grid_sample_shapes,
           .decompose = grid_sample_in_float64});
  ops.add({.name = "AffineGrid",
           .since = 20,
           .signature = "T:float, #int64 -> T",
           .attributes = {{"align_corners", 0}},
           .shapes = affine_grid_shapes});
  ops.add({.name = "RoiAlign",
           .since = 16,
           .signature = "T:float, T, int64 -> T",
           .attributes = {{"coordinate_transformation_mode", "half_pixel"},
                          {"mode", "avg"},
                          {"output_height", 1},
                          {"output_width", 1},
                          {"sampling_ratio", 0},
                          {"spatial_scale", 1.0F}},
           .shapes = roi_align_shapes});
  ops.add({.name = kRoiAlignGradient,
           .signature = "T:float, T, int64, T -> T",
           .attributes = ops.get("RoiAlign").attributes,
           .shapes =
               [](Inference& c) {
                 roi_align_shapes(c);
                 c.require_shape(3, c.out().shape.value(), "dy");
                 c.set_shape(c.shape(0));
               },
           .decompose = spread_over_regions});
  ops.add({.name = "MaxRoiPool",
           .signature = "T:float, T -> T",
           .attributes = {"pooled_shape", {"spatial_scale", 1.0F}},
           .shapes = [](Inference& c) { set_pooled_shape(c, c.node.ints("pooled_shape"), 5); }});
  ops.add({.name = "NonMaxSuppression",
           .since = 11,
           .signature = "T:float, T, int64?, float?, float? -> int64",
           .attributes = {{"center_point_box", 0}},
           .traits = kDynamic | kAnyRank,
           .shapes = [](Inference& c) {
             c.set_shape({Dim::unknown(), 3});
           }});
}

}  // namespace onward::ops
