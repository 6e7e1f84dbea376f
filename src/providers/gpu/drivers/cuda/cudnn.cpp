#include <algorithm>
#include <array>

#include "providers/gpu/drivers/cuda/routines.h"

namespace onward::gpu::cuda {
namespace {

/// On tensor cores, cuDNN works on padded copies of the three tensors with their channels last, so
/// the room that it needs grows with the batch.
size_t max_workspace(const Convolution& c) {
  return (size_t{128} << 20) + 3 * (product(c.x) + product(c.w) + product(c.y)) * size_of(c.dtype);
}

DnnType dnn_type(DType dtype) {
  if (dtype == DType::kFloat16) return DnnType::kFloat16;
  if (dtype == DType::kBFloat16) return DnnType::kBFloat16;
  return dtype == DType::kFloat64 ? DnnType::kFloat64 : DnnType::kFloat32;
}

DnnMath math_of(const Convolution& c) {
  if (size_of(c.dtype) == 2) return DnnMath::kTensorCores;
  return c.dtype == DType::kFloat32 && c.rounding == Rounding::kNone ? DnnMath::kFma
                                                                     : DnnMath::kDefault;
}

/// The accurate ones are the three forms of GEMM, and in 32 bits Winograd's F(2x2). The others, by
/// FFT and by larger Winograd tiles, lose digits or need much memory.
bool is_accurate(DnnAlgorithm algorithm, DType dtype) {
  return algorithm <= DnnAlgorithm::kGemm ||
         (algorithm == DnnAlgorithm::kWinograd && size_of(dtype) > 2);
}

/// Says why cuDNN cannot take it, or is null.
const char* known_lack(const Convolution& c) {
  if (c.window.size() > 3) return "cuDNN takes three spatial axes at most";
  int64_t largest = std::max({product(c.x), product(c.w), product(c.y)});
  for (const auto& axis : c.window) {
    if (axis.pad_begin != axis.pad_end) return "cuDNN pads both ends of an axis alike";
    largest = std::max({largest, axis.pad_begin, axis.stride, axis.dilation});
  }
  return largest > INT32_MAX ? "cuDNN counts sizes in 32 bits" : nullptr;
}

/// cuDNN wants two spatial axes at least, so a lone one gets another after it.
std::vector<int> padded(const Ints& numbers, size_t least, int filler) {
  std::vector<int> result(numbers.begin(), numbers.end());
  result.resize(std::max(result.size(), least), filler);
  return result;
}

std::shared_ptr<void> tensor_of(const Api& api, DType dtype, const Shape& shape) {
  auto tensor = describe(api, api.cudnnDestroyTensorDescriptor, api.cudnnCreateTensorDescriptor);
  const std::vector<int> sizes = padded(shape, 4, 1);
  ONWARD_CUDA_CALL(api, cudnnSetTensorNdDescriptor, tensor.get(), dnn_type(dtype),
                   static_cast<int>(sizes.size()), sizes.data(),
                   padded(strides_of(shape), 4, 1).data());
  return tensor;
}

std::shared_ptr<void> filter_of(const Api& api, DType dtype, const Shape& shape) {
  auto filter = describe(api, api.cudnnDestroyFilterDescriptor, api.cudnnCreateFilterDescriptor);
  const std::vector<int> sizes = padded(shape, 4, 1);
  ONWARD_CUDA_CALL(api, cudnnSetFilterNdDescriptor, filter.get(), dnn_type(dtype), kChannelsFirst,
                   static_cast<int>(sizes.size()), sizes.data());
  return filter;
}

std::shared_ptr<void> operation_of(const Api& api, const Convolution& c) {
  Ints pads;
  Ints strides;
  Ints dilations;
  for (const auto& axis : c.window) {
    pads.push_back(axis.pad_begin);
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation);
  }
  auto operation =
      describe(api, api.cudnnDestroyConvolutionDescriptor, api.cudnnCreateConvolutionDescriptor);
  ONWARD_CUDA_CALL(api, cudnnSetConvolutionNdDescriptor, operation.get(),
                   std::max(static_cast<int>(pads.size()), 2), padded(pads, 2, 0).data(),
                   padded(strides, 2, 1).data(), padded(dilations, 2, 1).data(), kCrossCorrelation,
                   c.dtype == DType::kFloat64 ? DnnType::kFloat64 : DnnType::kFloat32);
  ONWARD_CUDA_CALL(api, cudnnSetConvolutionGroupCount, operation.get(), static_cast<int>(c.groups));
  ONWARD_CUDA_CALL(api, cudnnSetConvolutionMathType, operation.get(), math_of(c));
  return operation;
}

}  // namespace

Offer prepare_convolution(const Context& context, CudaQueue& queue, const Convolution& c) {
  if (const char* lack = known_lack(c)) return Refusal{lack};
  const Api& api = context.api;
  const Current current(context);
  const auto x = tensor_of(api, c.dtype, c.x);
  const auto w = filter_of(api, c.dtype, c.w);
  const auto y = tensor_of(api, c.dtype, c.y);
  const auto operation = operation_of(api, c);

  // An algorithm may be listed with tensor cores and without.
  std::array<DnnChoice, 2 * static_cast<size_t>(DnnAlgorithm::kCount)> choices = {};
  int count = 0;
  const DnnStatus status =
      api.cudnnGetConvolutionForwardAlgorithm_v7(queue.cudnn(), x.get(), w.get(), operation.get(),
                                                 y.get(), choices.size(), &count, choices.data());
  if (status != DnnStatus::kSuccess)
    return Refusal{text("cuDNN answers {}", api.cudnnGetErrorString(status)), true};
  const char* reason = "cuDNN offers no algorithm that is accurate and repeats its results";
  for (const DnnChoice& choice : std::span(choices).first(count)) {
    size_t bytes = 0;
    if (choice.status != DnnStatus::kSuccess || choice.determinism != kDeterministic ||
        !is_accurate(choice.algorithm, c.dtype) ||
        api.cudnnGetConvolutionForwardWorkspaceSize(queue.cudnn(), x.get(), w.get(),
                                                    operation.get(), y.get(), choice.algorithm,
                                                    &bytes) != DnnStatus::kSuccess) {
      continue;
    }
    if (bytes > max_workspace(c)) {
      reason = "cuDNN's algorithms need too much memory";
      continue;
    }
    const auto run = [=, dtype = c.dtype](Queue& own, Address image, Address weights,
                                          Address result, Address scratch) {
      const Current running(context);
      ONWARD_CUDA_CALL(context.api, cudnnConvolutionForward, static_cast<CudaQueue&>(own).cudnn(),
                       factor(dtype, 1), x.get(), data_of(image), w.get(), data_of(weights),
                       operation.get(), choice.algorithm, workspace_in(scratch, bytes), bytes,
                       factor(dtype, 0), y.get(), data_of(result));
    };
    return Routine{"cuDNN", with_room_to_align(bytes), run};
  }
  return Refusal{reason, true};
}

}  // namespace onward::gpu::cuda
