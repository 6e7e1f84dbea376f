#include "providers/gpu/drivers/cuda/cudnn_graph.h"

#include <algorithm>

namespace onward::gpu::cuda {
namespace {

using dnn::Kind;
using dnn::Name;

/// The heuristics list a few dozen engines at most, and the best come first.
constexpr int64_t kMostConfigs = 64;

dnn::DataType dnn_type(DType dtype) {
  if (dtype == DType::kFloat16) return dnn::DataType::kFloat16;
  if (dtype == DType::kBFloat16) return dnn::DataType::kBFloat16;
  return dtype == DType::kFloat64 ? dnn::DataType::kFloat64 : dnn::DataType::kFloat32;
}

constexpr dnn::Type type_of(bool) { return dnn::Type::kBoolean; }
constexpr dnn::Type type_of(int64_t) { return dnn::Type::kInt64; }
constexpr dnn::Type type_of(float) { return dnn::Type::kFloat; }
constexpr dnn::Type type_of(double) { return dnn::Type::kDouble; }
constexpr dnn::Type type_of(Handle) { return dnn::Type::kDescriptor; }
constexpr dnn::Type type_of(dnn::DataType) { return dnn::Type::kDataType; }
constexpr dnn::Type type_of(dnn::ConvolutionMode) { return dnn::Type::kConvolutionMode; }
constexpr dnn::Type type_of(dnn::HeuristicsMode) { return dnn::Type::kHeuristicsMode; }
constexpr dnn::Type type_of(dnn::Pointwise) { return dnn::Type::kPointwiseMode; }

Owned create_descriptor(const Api& api, Kind kind) {
  Handle handle = nullptr;
  ONWARD_CUDA_CALL(api, cudnnBackendCreateDescriptor, kind, &handle);
  return {handle, api.cudnnBackendDestroyDescriptor};
}

}  // namespace

/// A Setting is an attribute with its values, which must outlive it. One without values is left
/// out.
struct DnnGraph::Setting {
  template <class T>
  Setting(Name name, const T& value, dnn::Type type = type_of(T()))
      : name(name), type(type), count(1), values(&value) {}
  template <class T>
  Setting(Name name, const std::vector<T>& all, dnn::Type type = type_of(T()))
      : name(name), type(type), count(std::ssize(all)), values(all.data()) {}

  /// Sets them all, and finalizes the descriptor.
  static DnnStatus complete(const Api& api, Handle descriptor, std::initializer_list<Setting> all) {
    for (const auto& [name, type, count, values] : all) {
      if (count == 0) continue;
      const DnnStatus status = api.cudnnBackendSetAttribute(descriptor, name, type, count, values);
      if (status != DnnStatus::kSuccess) return status;
    }
    return api.cudnnBackendFinalize(descriptor);
  }

  Name name;
  dnn::Type type;
  int64_t count;
  const void* values;
};

Handle DnnGraph::describe(Kind kind, std::initializer_list<Setting> settings) {
  if (refusal_ != DnnStatus::kSuccess) return nullptr;
  Handle descriptor = descriptors_.emplace_back(create_descriptor(context_.api, kind)).get();
  refusal_ = Setting::complete(context_.api, descriptor, settings);
  return refusal_ == DnnStatus::kSuccess ? descriptor : nullptr;
}

dnn::DataType DnnGraph::compute_type() const {
  return demands_.dtype == DType::kFloat64 ? dnn::DataType::kFloat64 : dnn::DataType::kFloat32;
}

DnnGraph::Tensor DnnGraph::add_tensor(DType dtype, const Shape& sizes, const Ints& strides,
                                      bool is_virtual) {
  // No engine asks for more than this.
  constexpr int64_t kAlignment = 16;
  const int64_t id = ++tensor_count_;
  if (!is_virtual) ids_.push_back(id);
  return describe(Kind::kTensor, {{Name::kDataType, dnn_type(dtype)},
                                  {Name::kDimensions, sizes},
                                  {Name::kStrides, strides},
                                  {Name::kId, id},
                                  {Name::kAlignment, kAlignment},
                                  {Name::kIsVirtual, is_virtual}});
}

DnnGraph::Tensor DnnGraph::operand(size_t number, const Shape& sizes, const Ints& strides) {
  operands_.push_back(number);
  return add_tensor(demands_.dtype, sizes, strides, false);
}

DnnGraph::Tensor DnnGraph::between(const Shape& sizes, const Ints& strides) {
  return add_tensor(DType::kFloat32, sizes, strides, true);
}

void DnnGraph::apply(dnn::Pointwise function, Tensor x, Tensor other, Tensor result) {
  Handle pointwise = describe(Kind::kPointwise, {{Name::kPointwiseMode, function},
                                                 {Name::kPointwiseCompute, compute_type()}});
  const auto second = other != nullptr ? std::vector{other} : std::vector<Handle>();
  operations_.push_back(describe(Kind::kPointwiseOperation, {{Name::kPointwise, pointwise},
                                                             {Name::kPointwiseX, x},
                                                             {Name::kPointwiseB, second},
                                                             {Name::kPointwiseY, result}}));
}

void DnnGraph::convolve(Convolution::Pass pass, const ops::Window& window, Tensor x, Tensor w,
                        Tensor y) {
  using Axis = ops::Window::value_type;
  const auto each = [&](int64_t Axis::*member) {
    Ints values;
    for (const Axis& axis : window) values.push_back(axis.*member);
    return values;
  };
  Handle convolution = describe(Kind::kConvolution,
                                {{Name::kConvolutionCompute, compute_type()},
                                 {Name::kConvolutionMode, dnn::ConvolutionMode::kCrossCorrelation},
                                 {Name::kSpatialAxes, static_cast<int64_t>(window.size())},
                                 {Name::kPrePaddings, each(&Axis::pad_begin)},
                                 {Name::kPostPaddings, each(&Axis::pad_end)},
                                 {Name::kDilations, each(&Axis::dilation)},
                                 {Name::kFilterStrides, each(&Axis::stride)}});
  struct Names {
    Kind kind;
    Name alpha, beta, convolution, w, x, y;
  };
  using enum Name;
  constexpr std::array<Names, 3> kPasses = {
      {{Kind::kForwardOperation, kForwardAlpha, kForwardBeta, kForwardConvolution, kForwardW,
        kForwardX, kForwardY},
       {Kind::kDataGradientOperation, kDataGradientAlpha, kDataGradientBeta,
        kDataGradientConvolution, kDataGradientW, kDataGradientX, kDataGradientY},
       {Kind::kFilterGradientOperation, kFilterGradientAlpha, kFilterGradientBeta,
        kFilterGradientConvolution, kFilterGradientW, kFilterGradientX, kFilterGradientY}}};
  const Names& names = kPasses[static_cast<size_t>(pass)];
  const auto add = [&](auto one, auto zero) {
    operations_.push_back(describe(names.kind, {{names.alpha, one},
                                                {names.beta, zero},
                                                {names.convolution, convolution},
                                                {names.w, w},
                                                {names.x, x},
                                                {names.y, y}}));
  };
  demands_.dtype == DType::kFloat64 ? add(1.0, 0.0) : add(1.0F, 0.0F);
}

std::vector<Owned> DnnGraph::descriptors_of(Handle owner, Name name, Kind kind,
                                            int64_t most) const {
  std::vector<Owned> found(most);
  std::vector<Handle> handles(most);
  for (int64_t i = 0; i < most; ++i)
    handles[i] = (found[i] = create_descriptor(context_.api, kind)).get();
  int64_t count = 0;
  const DnnStatus status = context_.api.cudnnBackendGetAttribute(
      owner, name, dnn::Type::kDescriptor, most, &count, handles.data());
  found.resize(status == DnnStatus::kSuccess ? std::min(count, most) : 0);
  return found;
}

/// FFTs and Winograd's larger tiles lose digits, as does any Winograd in 16 bits. On tensor cores,
/// float32 is rounded to TF32.
bool DnnGraph::is_acceptable(Handle config) const {
  const std::vector<Owned> engine = descriptors_of(config, Name::kConfigEngine, Kind::kEngine, 1);
  std::array<dnn::Note, 32> notes = {};
  int64_t count = 0;
  if (engine.empty() || context_.api.cudnnBackendGetAttribute(
                            engine[0].get(), Name::kEngineNotes, dnn::Type::kNote, notes.size(),
                            &count, notes.data()) != DnnStatus::kSuccess)
    return false;
  return std::ranges::none_of(std::span(notes).first(count), [&](dnn::Note note) {
    using enum dnn::Note;
    if (note == kTensorCores) return demands_.dtype == DType::kFloat32 && !demands_.allows_tf32;
    if (note == kWinograd) return size_of(demands_.dtype) == 2;
    return note == kVaries || note == kRoundsInputs || note == kRoundsSums || note == kFft ||
           note == kWinogradTile6 || note == kWinogradTile13;
  });
}

Routine DnnGraph::routine(Handle plan, size_t workspace_bytes) {
  const size_t scratch_bytes = with_room_to_align(workspace_bytes);
  const auto self = std::make_shared<DnnGraph>(std::move(*this));
  const auto run = [=](Queue& queue, std::span<const Address> operands, Address scratch) {
    const Api& api = self->context_.api;
    std::vector<void*> pointers;
    for (const size_t number : self->operands_) pointers.push_back(data_of(operands[number]));
    void* workspace = workspace_in(scratch, workspace_bytes);
    const Current current(self->context_);
    const Owned pack = create_descriptor(api, Kind::kVariantPack);
    api.check(Setting::complete(api, pack.get(),
                                {{Name::kPackIds, self->ids_},
                                 {Name::kPackPointers, pointers, dnn::Type::kPointer},
                                 {Name::kPackWorkspace, workspace, dnn::Type::kPointer}}),
              "giving cuDNN its operands");
    ONWARD_CUDA_CALL(api, cudnnBackendExecute, static_cast<CudaQueue&>(queue).cudnn(), plan,
                     pack.get());
  };
  return {"cuDNN", scratch_bytes, run};
}

Offer DnnGraph::offer() && {
  const Api& api = context_.api;
  Handle graph = describe(Kind::kGraph, {{Name::kGraphHandle, cudnn_, dnn::Type::kHandle},
                                         {Name::kGraphOperations, operations_}});
  if (graph == nullptr)
    return Refusal{text("cuDNN answers {}", api.cudnnGetErrorString(refusal_)), true};
  std::string reason = "cuDNN offers no engine that is accurate and repeats its results";
  for (const auto mode : {dnn::HeuristicsMode::kRanked, dnn::HeuristicsMode::kFallback}) {
    refusal_ = DnnStatus::kSuccess;
    Handle heuristics = describe(Kind::kHeuristics,
                                 {{Name::kHeuristicsGraph, graph}, {Name::kHeuristicsMode, mode}});
    if (heuristics == nullptr) continue;
    for (const Owned& config :
         descriptors_of(heuristics, Name::kHeuristicsResults, Kind::kEngineConfig, kMostConfigs)) {
      if (!is_acceptable(config.get())) continue;
      // An engine may turn out not to take the graph only when its plan is made.
      refusal_ = DnnStatus::kSuccess;
      Handle plan = describe(Kind::kPlan, {{Name::kPlanHandle, cudnn_, dnn::Type::kHandle},
                                           {Name::kPlanConfig, config.get()}});
      if (plan == nullptr) continue;
      int64_t bytes = 0;
      int64_t count = 0;
      ONWARD_CUDA_CALL(api, cudnnBackendGetAttribute, plan, Name::kPlanWorkspace, dnn::Type::kInt64,
                       1, &count, &bytes);
      if (static_cast<size_t>(bytes) <= demands_.most_workspace) {
        descriptors_.push_back(config);
        return routine(plan, bytes);
      }
      reason = "cuDNN's engines need too much memory";
    }
  }
  return Refusal{reason, true};
}

}  // namespace onward::gpu::cuda
