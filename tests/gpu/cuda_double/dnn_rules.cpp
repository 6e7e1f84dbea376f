// What cuDNN's header and developer guide require of each descriptor.

#include <algorithm>

#include "dnn_descriptor.h"

namespace onward::gpu::cuda::fake {
namespace {

using dnn::Kind;
using dnn::Name;
using dnn::Type;

struct Rule {
  Type type;
  bool is_required = true;
  bool is_list = false;
  /// For descriptors, this is their kind, unless they are operations.
  std::optional<Kind> kind = {};
};

Rule one(Kind kind) { return {Type::kDescriptor, true, false, kind}; }

std::map<Name, Rule> rules_of(Kind kind) {
  const Rule tensor = one(Kind::kTensor);
  const Rule sizes = {Type::kInt64, true, true};
  if (const auto parts = convolution_parts(kind)) {
    return {{parts->alpha, {Type::kFloat}},
            {parts->beta, {Type::kFloat}},
            {parts->convolution, one(Kind::kConvolution)},
            {parts->x, tensor},
            {parts->w, tensor},
            {parts->y, tensor}};
  }
  using enum Name;
  static const std::map<Kind, std::map<Name, Rule>> all = {
      {Kind::kTensor,
       {{kDataType, {Type::kDataType}},
        {kDimensions, sizes},
        {kStrides, sizes},
        {kId, {Type::kInt64}},
        {kAlignment, {Type::kInt64}},
        {kIsVirtual, {Type::kBoolean, false}}}},
      {Kind::kConvolution,
       {{kConvolutionCompute, {Type::kDataType}},
        {kConvolutionMode, {Type::kConvolutionMode}},
        {kSpatialAxes, {Type::kInt64}},
        {kDilations, sizes},
        {kFilterStrides, sizes},
        {kPrePaddings, sizes},
        {kPostPaddings, sizes}}},
      {Kind::kPointwise,
       {{kPointwiseMode, {Type::kPointwiseMode}}, {kPointwiseCompute, {Type::kDataType}}}},
      {Kind::kPointwiseOperation,
       {{kPointwise, one(Kind::kPointwise)},
        {kPointwiseX, tensor},
        {kPointwiseY, tensor},
        {kPointwiseB, {Type::kDescriptor, false, false, Kind::kTensor}}}},
      {Kind::kGraph,
       {{kGraphHandle, {Type::kHandle}}, {kGraphOperations, {Type::kDescriptor, true, true}}}},
      {Kind::kHeuristics,
       {{kHeuristicsGraph, one(Kind::kGraph)}, {kHeuristicsMode, {Type::kHeuristicsMode}}}},
      {Kind::kPlan, {{kPlanHandle, {Type::kHandle}}, {kPlanConfig, one(Kind::kEngineConfig)}}},
      {Kind::kVariantPack,
       {{kPackIds, sizes},
        {kPackPointers, {Type::kPointer, true, true}},
        {kPackWorkspace, {Type::kPointer}}}}};
  return all.at(kind);
}

/// Returns whether each size of `small` is that of `large`, or 1.
bool broadcasts_to(const Shape& small, const Shape& large) {
  return std::ranges::equal(small, large, [](int64_t a, int64_t b) { return a == b || a == 1; });
}

void check_tensor(const Descriptor& x) {
  const auto is_positive = [](int64_t n) { return n > 0; };
  expect(x.sizes().size() == x.strides().size() && x.sizes().size() <= 8 &&
             std::ranges::all_of(x.sizes(), is_positive) &&
             std::ranges::all_of(x.strides(), is_positive),
         "a tensor's sizes or strides are impossible");
  expect(x.get<int64_t>(Name::kAlignment) % size_of(x.dtype()) == 0,
         "an alignment is no multiple of the element");
}

void check_convolution(const Descriptor& operation, const ConvolutionParts& parts) {
  const Descriptor& c = operation.part(parts.convolution);
  const Shape x = operation.part(parts.x).sizes();
  const Shape w = operation.part(parts.w).sizes();
  const auto axes = c.get<size_t>(Name::kSpatialAxes);
  expect(axes == 2 || axes == 3, "a convolution has 2 or 3 spatial axes");
  expect(x.size() == axes + 2 && w.size() == axes + 2,
         "a convolution's tensors have the wrong rank");
  Shape y = {x[0], w[0]};
  for (size_t i = 0; i < axes; ++i) {
    const auto setting = [&](Name name) {
      expect(c.ints(name).size() == axes && c.ints(name)[i] >= 0,
             "a convolution's window is impossible");
      return c.ints(name)[i];
    };
    y.push_back(1 + (setting(Name::kPrePaddings) + x[i + 2] + setting(Name::kPostPaddings) -
                     (w[i + 2] - 1) * setting(Name::kDilations) - 1) /
                        setting(Name::kFilterStrides));
  }
  expect(operation.part(parts.y).sizes() == y && x[1] % w[1] == 0 && w[0] % (x[1] / w[1]) == 0,
         "a convolution's shapes do not fit");
  const DType dtype = operation.inputs()[0]->dtype();
  const bool is_double = dtype == DType::kFloat64;
  expect(
      operation.inputs()[1]->dtype() == dtype &&
          is_double == (c.get<dnn::DataType>(Name::kConvolutionCompute) == dnn::DataType::kFloat64),
      "cuDNN does not list these types");
  expect(is_double == (operation.attributes.at(parts.alpha).type == Type::kDouble),
         "a factor has the wrong type");
  expect_one_and_zero(is_double ? dtype : DType::kFloat32,
                      operation.attributes.at(parts.alpha).words.data(),
                      operation.attributes.at(parts.beta).words.data());
}

void check_pointwise(const Descriptor& operation) {
  using enum dnn::Pointwise;
  const auto mode = operation.part(Name::kPointwise).get<dnn::Pointwise>(Name::kPointwiseMode);
  expect(operation.has(Name::kPointwiseB) == (mode == kAdd),
         "a pointwise operation has the wrong number of operands");
  expect(operation.inputs()[0]->sizes() == operation.result().sizes() &&
             broadcasts_to(operation.inputs().back()->sizes(), operation.result().sizes()),
         "only a pointwise operation's second operand broadcasts");
}

void check_graph(const Descriptor& graph) {
  std::map<int64_t, const Descriptor*> by_id;
  std::set<int64_t> made;
  std::set<int64_t> read;
  const auto note = [&](const Descriptor* x) {
    expect(by_id.emplace(x->id(), x).first->second == x, "two tensors have one id");
    expect(x->dtype() != DType::kBFloat16 || world().current().capability >= 80,
           "this GPU lacks bfloat16");
  };
  for (const Shared& operation : graph.operations()) {
    for (const Descriptor* x : operation->inputs()) {
      note(x);
      expect(!x->is_virtual() || made.contains(x->id()), "the double needs operations in order");
      read.insert(x->id());
    }
    note(&operation->result());
    expect(made.insert(operation->result().id()).second, "two operations make one tensor");
  }
  for (const auto& [id, x] : by_id)
    expect(!x->is_virtual() || read.contains(id), "nothing reads a virtual tensor");
}

}  // namespace

std::optional<ConvolutionParts> convolution_parts(Kind kind) {
  using enum Name;
  if (kind == Kind::kForwardOperation)
    return {{kForwardAlpha, kForwardBeta, kForwardConvolution, kForwardX, kForwardW, kForwardY}};
  if (kind == Kind::kDataGradientOperation)
    return {{kDataGradientAlpha, kDataGradientBeta, kDataGradientConvolution, kDataGradientX,
             kDataGradientW, kDataGradientY}};
  if (kind != Kind::kFilterGradientOperation) return std::nullopt;
  return {{kFilterGradientAlpha, kFilterGradientBeta, kFilterGradientConvolution, kFilterGradientX,
           kFilterGradientW, kFilterGradientY}};
}

DType Descriptor::dtype() const {
  static const std::map<dnn::DataType, DType> types = {
      {dnn::DataType::kFloat32, DType::kFloat32},
      {dnn::DataType::kFloat64, DType::kFloat64},
      {dnn::DataType::kFloat16, DType::kFloat16},
      {dnn::DataType::kBFloat16, DType::kBFloat16}};
  return types.at(get<dnn::DataType>(Name::kDataType));
}

int64_t Descriptor::extent() const {
  int64_t last = 0;
  for (size_t i = 0; i < sizes().size(); ++i) last += (sizes()[i] - 1) * strides()[i];
  return last + 1;
}

const Descriptor& Descriptor::result() const {
  using enum Name;
  static const std::map<Kind, Name> names = {{Kind::kForwardOperation, kForwardY},
                                             {Kind::kDataGradientOperation, kDataGradientX},
                                             {Kind::kFilterGradientOperation, kFilterGradientW},
                                             {Kind::kPointwiseOperation, kPointwiseY}};
  return part(names.at(kind));
}

/// They come in the order of their attributes' numbers.
std::vector<const Descriptor*> Descriptor::inputs() const {
  std::vector<const Descriptor*> found;
  for (const auto& [name, values] : attributes) {
    const Descriptor* x = values.descriptors.empty() ? nullptr : values.descriptors[0].get();
    if (x != nullptr && x->kind == Kind::kTensor && x != &result()) found.push_back(x);
  }
  return found;
}

void check_attribute(const Descriptor& owner, Name name, const Descriptor::Values& values) {
  expect(!owner.is_final, "a descriptor is changed after it is finalized");
  const std::map<Name, Rule> rules = rules_of(owner.kind);
  expect(rules.contains(name), "a descriptor has no such attribute");
  const Rule& rule = rules.at(name);
  expect(values.type == rule.type || (rule.type == Type::kFloat && values.type == Type::kDouble),
         "an attribute has the wrong type");
  const size_t count = values.words.size() + values.descriptors.size();
  expect(count == 1 || (count > 1 && rule.is_list), "an attribute has the wrong number of values");
  for (const Shared& each : values.descriptors) {
    expect(each->is_final, "a descriptor is used before it is finalized");
    expect(each->kind == rule.kind.value_or(each->kind), "a descriptor is of the wrong kind");
  }
}

void check_descriptor(const Descriptor& d) {
  expect(!d.is_final, "a descriptor is finalized twice");
  for (const auto& [name, rule] : rules_of(d.kind))
    expect(d.has(name) || !rule.is_required, "a descriptor lacks an attribute that it needs");
  if (const auto parts = convolution_parts(d.kind)) check_convolution(d, *parts);
  if (d.kind == Kind::kTensor) check_tensor(d);
  if (d.kind == Kind::kPointwiseOperation) check_pointwise(d);
  if (d.kind == Kind::kGraph) check_graph(d);
  if (d.kind == Kind::kVariantPack)
    expect(d.ints(Name::kPackIds).size() == d.ints(Name::kPackPointers).size(),
           "each id needs one pointer");
}

}  // namespace onward::gpu::cuda::fake
