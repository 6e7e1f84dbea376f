#include "onnx/upgrade.h"

#include <algorithm>
#include <map>

#include "base/error.h"

namespace onward::onnx {

Expr Draft::input(size_t i) const {
  require(i < inputs.size() && inputs[i] != nullptr, "input {} is required, but missing", i);
  return b(inputs[i]);
}

void Draft::set_input(size_t i, Value* value) {
  if (inputs.size() <= i) inputs.resize(i + 1);
  inputs[i] = value;
}

template <class T>
std::optional<T> Draft::take(std::string_view name) {
  const auto it = std::ranges::find(attributes, name, &Attribute::name);
  if (it == attributes.end()) return std::nullopt;
  require(std::holds_alternative<T>(it->content), "the attribute '{}' has the wrong type", name);
  T value = std::get<T>(std::move(it->content));
  attributes.erase(it);
  return value;
}

void Draft::move_to_input(std::string_view name, size_t i) {
  if (const auto list = take<Ints>(name)) set_input(i, b.ints(*list));
}

namespace {

constexpr int64_t kAlways = INT64_MAX;

struct Upgrade {
  std::vector<std::string_view> ops;
  int64_t before;  ///< It applies to older opsets than this.
  void (*apply)(Draft&);
};

void constant(Draft& d) {
  require(d.attributes.size() == 1, "expected one attribute, got {}", d.attributes.size());
  d.results = {d.b.constant(std::visit(
      []<class T>(const T& value) -> Tensor {
        if constexpr (std::is_same_v<T, Tensor>) {
          return value;
        } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
          return Tensor::scalar(value);
        } else if constexpr (requires { value.size(); }) {
          return Tensor::of(value);
        } else {
          fail(ErrorCode::kInvalidGraph, "its attribute holds no value");
        }
      },
      d.attributes[0].content))};
}

/// Returns `y`, with as many axes of size 1 after its own as make it start at `axis` of `x`.
Expr aligned_at(Expr y, Expr x, int64_t axis) {
  if (x->rank() >= 0 && y->rank() >= 0)
    return y.unsqueeze(iota(y->rank(), x->rank() - resolve_axis(axis, x->rank())));
  Builder& b = x.builder();
  const Expr ones = b.op("Slice", {x.dims(axis) * 0 + 1, y.dims().dims(), b.ints({INT64_MAX})});
  return y.reshape_to(b.concat({y.dims(), ones}));
}

/// Before opset 7 the right operand could be aligned at any axis, not just the last.
void legacy_broadcast(Draft& d) {
  const bool enabled = d.take<int64_t>("broadcast").value_or(0) != 0;
  const auto axis = d.take<int64_t>("axis");
  if (enabled && axis) d.inputs[1] = aligned_at(d.input(1), d.input(0), *axis);
}

/// Before opset 7 a vector of slopes had one for each channel.
void legacy_prelu(Draft& d) {
  if (d.input(1)->rank() == 1 && d.input(0)->rank() != 0 && d.input(0)->rank() != 1)
    d.inputs[1] = aligned_at(d.input(1), d.input(0), 1);
}

void clip_bounds(Draft& d) {
  if (const auto low = d.take<float>("min")) d.set_input(1, d.input(0).like(*low));
  if (const auto high = d.take<float>("max")) d.set_input(2, d.input(0).like(*high));
}

void pad_amounts(Draft& d) {
  d.move_to_input("paddings", 1);
  d.move_to_input("pads", 1);
  if (const auto value = d.take<float>("value")) d.set_input(2, d.input(0).like(*value));
}

void slice_bounds(Draft& d) {
  d.move_to_input("starts", 1);
  d.move_to_input("ends", 2);
  d.move_to_input("axes", 3);
}

void split_evenly(Draft& d) {
  d.move_to_input("split", 1);
  if (d.inputs.size() < 2 || d.inputs[1] == nullptr) {
    set_attribute(d.attributes, {"num_outputs", d.output_count});
  }
}

/// Before opset 13, softmax ran over `axis` and all later axes together.
void flattening_softmax(Draft& d) {
  const Expr x = d.input(0);
  const int64_t axis = d.take<int64_t>("axis").value_or(1);
  if (axis == -1 || (x->rank() > 0 && axis == x->rank() - 1)) return;
  d.results = {x.then("Flatten", {{"axis", axis}}).then(d.op).reshape_to(x.dims())};
}

void batch_norm_modes(Draft& d) {
  d.take<int64_t>("is_test");
  if (d.output_count > 1) {
    fail(ErrorCode::kNotImplemented,
         "training mode is supported from opset 14; export the model for inference");
  }
  if (d.take<int64_t>("spatial").value_or(1) != 0) return;
  // Every position of a sample has its own statistics, as if it were a channel.
  const Expr x = d.input(0);
  Values flat = {x.then("Flatten")};
  for (size_t i = 1; i < 5; ++i) flat.push_back(d.input(i).reshape({-1}));
  d.results = {d.b.op(d.op, flat, d.attributes).reshape_to(x.dims())};
}

/// Upsample and the first Resize sampled at x / scale, and took the pixel before it.
void legacy_resize(Draft& d) {
  if (const auto scales = d.take<Floats>("scales"))
    d.set_input(1, d.b.constant(Tensor::of(*scales)));
  const std::string mode = d.take<std::string>("mode").value_or("nearest");
  d.op = "Resize";
  d.inputs = {d.input(0), nullptr, d.input(1)};
  d.attributes = {{"mode", mode == "bilinear" ? "linear" : mode},
                  {"coordinate_transformation_mode", "asymmetric"},
                  {"nearest_mode", "floor"}};
}

void grid_sample_modes(Draft& d) {
  if (const auto mode = d.take<std::string>("mode")) {
    d.attributes.emplace_back("mode", mode->starts_with("bi") ? mode->substr(2) : *mode);
  }
}

/// Before opset 12 the ratio was an attribute, and only opset 6 could ask for training.
void dropout_ratio(Draft& d) {
  const float ratio = d.take<float>("ratio").value_or(0.5F);
  d.take<int64_t>("is_test");
  d.set_input(1, d.b.scalar(DType::kFloat32, ratio));
  if (d.opset >= 10 || d.output_count < 2) return;
  Values results = d.b.node(d.op, d.inputs, d.attributes, 2);
  d.results = {results[0], d.b(results[1]).cast(results[0]->dtype())};
}

/// In opset 18 the scale and the bias had one number for each group, not each channel.
void per_group_affine(Draft& d) {
  const Expr channels = d.input(0).dim(1);
  for (const size_t i : {1, 2}) {
    const Expr shape = d.b.concat({d.b.ints({1}), channels / d.input(i).dim(0)});
    d.inputs[i] = d.input(i).unsqueeze({1}).with("Expand", shape).reshape({-1});
  }
}

/// In opset 8 every value had a batch axis, and the first input gave each sample's length.
void batched_scan(Draft& d) {
  d.op = "onward.BatchedScan";
  d.attributes.emplace_back("scan_input_directions", d.take<Ints>("directions").value_or(Ints()));
}

/// Before opset 9 flags took the place of the axes, and the division could be left out.
void normalization_flags(Draft& d) {
  const bool joins_channels = d.take<int64_t>("across_channels").value_or(0) != 0;
  const Ints axes = joins_channels ? Ints{0, 1, 2, 3} : Ints{0, 2, 3};
  if (d.take<int64_t>("normalize_variance").value_or(1) != 0) {
    set_attribute(d.attributes, {"axes", axes});
  } else {
    d.results = {d.input(0) - d.input(0).reduce("ReduceMean", axes)};
  }
}

/// Lists each operator's upgrades, oldest first.
const std::vector<Upgrade>& upgrades() {
  static const std::vector<Upgrade> all = {
      {{"Constant"}, kAlways, constant},
      {{"Scatter"}, kAlways, [](Draft& d) { d.op = "ScatterElements"; }},
      {{"Upsample"}, kAlways, legacy_resize},
      {{"Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Less", "Greater"},
       7,
       legacy_broadcast},
      {{"Gemm"}, 7, [](Draft& d) { d.take<int64_t>("broadcast"); }},
      {{"PRelu"}, 7, legacy_prelu},
      {{"Reshape"}, 5, [](Draft& d) { d.move_to_input("shape", 1); }},
      {{"Slice"}, 10, slice_bounds},
      {{"Scan"}, 9, batched_scan},
      {{"MeanVarianceNormalization"}, 9, normalization_flags},
      {{"RNN", "GRU", "LSTM"}, 7, [](Draft& d) { d.take<int64_t>("output_sequence"); }},
      {{"TopK"},
       10,
       [](Draft& d) { d.set_input(1, d.b.ints({d.take<int64_t>("k").value_or(-1)})); }},
      {{"Resize"}, 11, legacy_resize},
      {{"Dropout"}, 12, dropout_ratio},
      {{"RoiAlign"},
       16,
       [](Draft& d) {
         set_attribute(d.attributes, {"coordinate_transformation_mode", "output_half_pixel"});
       }},
      {{"GridSample"}, 20, grid_sample_modes},
      {{"DFT"},
       20,
       [](Draft& d) { d.set_input(2, d.b.integer(d.take<int64_t>("axis").value_or(1))); }},
      {{"GroupNormalization"}, 21, per_group_affine},
      {{"Clip"}, 11, clip_bounds},
      {{"Pad"}, 11, pad_amounts},
      {{"Softmax", "LogSoftmax", "Hardmax"}, 13, flattening_softmax},
      {{"Squeeze", "Unsqueeze", "ReduceSum"}, 13, [](Draft& d) { d.move_to_input("axes", 1); }},
      {{"BatchNormalization"}, 14, batch_norm_modes},
      {{"HammingWindow"},
       29,
       [](Draft& d) {
         d.attributes.insert(d.attributes.end(), {{"alpha", 25.0 / 46}, {"beta", 21.0 / 46}});
       }},
      {{"Split"}, 18, split_evenly},
      {{"ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp", "ReduceMax", "ReduceMean",
        "ReduceMin", "ReduceProd", "ReduceSumSquare"},
       18,
       [](Draft& d) { d.move_to_input("axes", 1); }},
  };
  return all;
}

const std::multimap<std::string_view, const Upgrade*>& upgrades_by_op() {
  static const auto index = [] {
    std::multimap<std::string_view, const Upgrade*> result;
    for (const Upgrade& entry : upgrades()) {
      for (const std::string_view op : entry.ops) result.emplace(op, &entry);
    }
    return result;
  }();
  return index;
}

}  // namespace

bool is_replaced_on_import(std::string_view op) {
  const auto [first, last] = upgrades_by_op().equal_range(op);
  return std::any_of(first, last,
                     [](const auto& entry) { return entry.second->before == kAlways; });
}

void upgrade(Draft& draft) {
  if (draft.opset < 6) draft.take<Ints>("consumed_inputs");
  const auto [first, last] = upgrades_by_op().equal_range(draft.op);
  for (auto it = first; it != last && !draft.results; ++it) {
    if (draft.opset < it->second->before) it->second->apply(draft);
  }
}

}  // namespace onward::onnx
