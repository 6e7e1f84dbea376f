// Forward convolution, with channels first.

#include "world.h"

namespace onward::gpu::cuda::fake {
namespace {

using enum DnnStatus;

constexpr auto kUsable = static_cast<DnnAlgorithm>(1);

size_t workspace_needed() { return std::stoul(setting("DOUBLE_CUDNN_WORKSPACE", "3000")); }

struct Library {
  Gpu* gpu;
  Handle stream = nullptr;
};

struct Dense {
  DType dtype = DType::kUndefined;
  Shape shape = {};

  size_t bytes() const { return product(shape) * size_of(dtype); }
};

struct Operation {
  Ints pads = {};
  Ints strides = {};
  Ints dilations = {};
  DnnType compute = DnnType::kFloat32;
  int64_t groups = 1;
  DnnMath math = DnnMath::kDefault;
};

template <class T>
DnnStatus create(Handle* handle, T value = {}) {
  const std::lock_guard lock(world().mutex);
  *handle = make_object(std::move(value));
  return kSuccess;
}

Dense dense(DnnType type, int rank, const int* sizes) {
  static const std::map<DnnType, DType> types = {{DnnType::kFloat32, DType::kFloat32},
                                                 {DnnType::kFloat64, DType::kFloat64},
                                                 {DnnType::kFloat16, DType::kFloat16},
                                                 {DnnType::kBFloat16, DType::kBFloat16}};
  expect(rank == 4 || rank == 5, "a convolution's tensors have 4 or 5 axes");
  return {types.at(type), {sizes, sizes + rank}};
}

void check_problem(Handle handle, const Dense& x, const Dense& w, const Operation& op,
                   const Dense& y) {
  expect(as<Library>(handle).gpu == &world().current(), "a cuDNN handle is another context's");
  expect(x.dtype == y.dtype && w.dtype == y.dtype &&
             (y.dtype == DType::kFloat64) == (op.compute == DnnType::kFloat64),
         "cuDNN does not list these types");
  Shape expected = {x.shape[0], w.shape[0]};
  for (size_t i = 0; i < op.pads.size(); ++i)
    expected.push_back(
        1 + (x.shape.at(i + 2) + 2 * op.pads[i] - (w.shape.at(i + 2) - 1) * op.dilations[i] - 1) /
                op.strides[i]);
  expect(y.shape == expected && x.shape[1] == w.shape[1] * op.groups,
         "a convolution's shapes do not fit");
}

void convolve(const Dense& x, const std::byte* image, const Dense& w, const std::byte* weights,
              const Operation& op, const Dense& y, std::byte* result) {
  const int bits = y.dtype == DType::kFloat32 && op.math != DnnMath::kFma ? 10 : 52;
  const Ints strides = strides_of(x.shape);
  const Shape filter(w.shape.begin() + 1, w.shape.end());
  Ints out(y.shape.size());
  for (int64_t i = 0; i < product(y.shape); ++i, next_index(out, y.shape)) {
    double sum = 0;
    Ints tap(filter.size());
    for (int64_t k = 0; k < product(filter); ++k, next_index(tap, filter)) {
      int64_t place = out[0] * strides[0] +
                      (out[1] / (w.shape[0] / op.groups) * filter[0] + tap[0]) * strides[1];
      bool is_inside = true;
      for (size_t axis = 0; axis < op.pads.size(); ++axis) {
        const int64_t at =
            out[axis + 2] * op.strides[axis] + tap[axis + 1] * op.dilations[axis] - op.pads[axis];
        is_inside &= at >= 0 && at < x.shape[axis + 2];
        place += at * strides[axis + 2];
      }
      if (is_inside)
        sum += truncated(load(x.dtype, image, place), bits) *
               load(w.dtype, weights, out[1] * product(filter) + k);
    }
    store(y.dtype, result, i, sum);
  }
}

}  // namespace

EXPORT size_t cudnnGetVersion() { return std::stoul(setting("DOUBLE_CUDNN", "91900")); }
EXPORT size_t cudnnGetCudartVersion() { return std::stoul(setting("DOUBLE_CUDNN_CUDA", "13000")); }

EXPORT DnnStatus cudnnCreate(Handle* handle) {
  CALL(DnnStatus);
  *handle = new Library{&world().current()};
  return kSuccess;
}

EXPORT DnnStatus cudnnDestroy(Handle handle) {
  delete &as<Library>(handle);
  return kSuccess;
}

EXPORT DnnStatus cudnnSetStream(Handle handle, Handle stream) {
  CALL(DnnStatus);
  as<Library>(handle).stream = &world().stream(stream);
  return kSuccess;
}

EXPORT const char* cudnnGetErrorString(DnnStatus) { return "CUDNN_STATUS_EXECUTION_FAILED"; }

EXPORT DnnStatus cudnnCreateTensorDescriptor(Handle* handle) { return create<Dense>(handle); }
EXPORT DnnStatus cudnnCreateFilterDescriptor(Handle* handle) { return create<Dense>(handle); }
EXPORT DnnStatus cudnnCreateConvolutionDescriptor(Handle* handle) {
  return create<Operation>(handle);
}
EXPORT DnnStatus cudnnDestroyTensorDescriptor(Handle handle) {
  return destroy_object<Dense, DnnStatus>(handle);
}
EXPORT DnnStatus cudnnDestroyFilterDescriptor(Handle handle) {
  return destroy_object<Dense, DnnStatus>(handle);
}
EXPORT DnnStatus cudnnDestroyConvolutionDescriptor(Handle handle) {
  return destroy_object<Operation, DnnStatus>(handle);
}

EXPORT DnnStatus cudnnSetTensorNdDescriptor(Handle tensor, DnnType type, int rank, const int* sizes,
                                            const int* strides) {
  as<Dense>(tensor) = dense(type, rank, sizes);
  expect(strides_of(as<Dense>(tensor).shape) == Ints(strides, strides + rank),
         "a tensor is not packed");
  return kSuccess;
}

EXPORT DnnStatus cudnnSetFilterNdDescriptor(Handle filter, DnnType type, int32_t format, int rank,
                                            const int* sizes) {
  expect(format == kChannelsFirst, "the double takes channels first");
  as<Dense>(filter) = dense(type, rank, sizes);
  return kSuccess;
}

EXPORT DnnStatus cudnnSetConvolutionNdDescriptor(Handle operation, int rank, const int* pads,
                                                 const int* strides, const int* dilations,
                                                 int32_t mode, DnnType compute) {
  expect(mode == kCrossCorrelation, "ONNX does not flip its filters");
  as<Operation>(operation) = {
      {pads, pads + rank}, {strides, strides + rank}, {dilations, dilations + rank}, compute};
  return kSuccess;
}

EXPORT DnnStatus cudnnSetConvolutionGroupCount(Handle operation, int groups) {
  as<Operation>(operation).groups = groups;
  return kSuccess;
}

EXPORT DnnStatus cudnnSetConvolutionMathType(Handle operation, DnnMath math) {
  as<Operation>(operation).math = math;
  return kSuccess;
}

/// The best three fail, vary from run to run, and are an FFT.
EXPORT DnnStatus cudnnGetConvolutionForwardAlgorithm_v7(Handle handle, Handle x, Handle w,
                                                        Handle operation, Handle y, int room,
                                                        int* count, DnnChoice* choices) {
  CALL(DnnStatus);
  check_problem(handle, as<Dense>(x), as<Dense>(w), as<Operation>(operation), as<Dense>(y));
  *count = 0;
  for (const DnnChoice& choice :
       {DnnChoice{DnnAlgorithm::kGemm, static_cast<DnnStatus>(3000), 0, 0, kDeterministic},
        DnnChoice{DnnAlgorithm::kWinograd, kSuccess, 0, 0, 0},
        DnnChoice{static_cast<DnnAlgorithm>(4), kSuccess, 0, 0, kDeterministic},
        DnnChoice{kUsable, kSuccess, 0, 0, kDeterministic}}) {
    if (*count < room) choices[(*count)++] = choice;
  }
  return kSuccess;
}

EXPORT DnnStatus cudnnGetConvolutionForwardWorkspaceSize(Handle, Handle, Handle, Handle, Handle,
                                                         DnnAlgorithm, size_t* bytes) {
  *bytes = workspace_needed();
  return kSuccess;
}

EXPORT DnnStatus cudnnConvolutionForward(Handle handle, const void* alpha, Handle image_form,
                                         const void* image, Handle weight_form, const void* weights,
                                         Handle operation, DnnAlgorithm algorithm, void* workspace,
                                         size_t workspace_bytes, const void* beta,
                                         Handle result_form, void* result) {
  CALL(DnnStatus);
  const auto x = as<Dense>(image_form);
  const auto w = as<Dense>(weight_form);
  const auto y = as<Dense>(result_form);
  const auto op = as<Operation>(operation);
  check_problem(handle, x, w, op, y);
  expect(algorithm == kUsable, "an algorithm that should be passed over was chosen");
  expect_one_and_zero(y.dtype == DType::kFloat64, alpha, beta);
  Work work;
  work.run = [=, from = work.use(image, x.bytes()), by = work.use(weights, w.bytes()),
              to = work.use(result, y.bytes())] { convolve(x, from, w, by, op, y, to); };
  use_workspace(work, workspace, workspace_bytes, workspace_needed());
  world().stream(as<Library>(handle).stream).queue.push_back(std::move(work));
  return kSuccess;
}

}  // namespace onward::gpu::cuda::fake
