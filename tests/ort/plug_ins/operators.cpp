// Custom operators for onnxruntime, written against its own headers, which the tests run on both
// hosts.

#define ORT_API_MANUAL_INIT
#include <onnxruntime_lite_custom_op.h>

#include <memory>

namespace {

using Ort::Custom::CreateLiteCustomOp;
using Ort::Custom::OrtLiteCustomOp;
using Ort::Custom::Tensor;

/// Multiplies by the attribute `factor`, in parallel. It has a kernel for each of two types.
template <class T>
struct Scale {
  Scale(const OrtApi*, const OrtKernelInfo* info)
      : factor(static_cast<T>(Ort::ConstKernelInfo(info).GetAttribute<int64_t>("factor"))) {}

  void Compute(OrtKernelContext* context, const Tensor<T>& x, Tensor<T>& y) {
    struct Work {
      const T* x;
      T* y;
      T factor;
    } work = {x.Data(), y.Allocate(x.Shape()), factor};
    const auto scale = [](void* data, size_t i) {
      const auto& own = *static_cast<Work*>(data);
      own.y[i] = own.x[i] * own.factor;
    };
    Ort::KernelContext(context).ParallelFor(scale, x.NumberOfElement(), 3, &work);
  }

  T factor;
};

/// Appends the optional second input to each string, and fails on an empty one.
Ort::Status append(const Tensor<std::string>& words, std::optional<const Tensor<int64_t>*> number,
                   Tensor<std::string>& result) {
  std::vector<std::string> longer = words.Data();
  for (std::string& word : longer) {
    if (word.empty()) return {"a word is empty", ORT_INVALID_ARGUMENT};
    word += number ? std::to_string(*(*number)->Data()) : "!";
  }
  result.SetStringOutput(longer, words.Shape());
  return Ort::Status(nullptr);
}

/// Subtracts two matrices by calling the standard operator.
struct Difference {
  Difference(const OrtApi*, const OrtKernelInfo* info) {
    const char* parameter = "T";
    const auto type = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
    sub = Ort::Op::Create(info, "Sub", "", 14, &parameter, &type, 1, nullptr, 0, 2, 1);
  }

  void Compute(OrtKernelContext* raw, const Tensor<float>& a, const Tensor<float>&,
               Tensor<float>&) {
    const Ort::KernelContext context(raw);
    const std::array<const OrtValue*, 2> inputs = {context.GetInput(0), context.GetInput(1)};
    OrtValue* output = context.GetOutput(0, a.Shape());
    sub.Invoke(raw, inputs.data(), inputs.size(), &output, 1);
  }

  Ort::Op sub{nullptr};
};

}  // namespace

extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  constexpr const char* kCpu = "CPUExecutionProvider";
  static const std::array<std::unique_ptr<OrtLiteCustomOp>, 4> operators = {
      std::unique_ptr<OrtLiteCustomOp>(CreateLiteCustomOp<Scale<float>>("Scale", kCpu)),
      std::unique_ptr<OrtLiteCustomOp>(CreateLiteCustomOp<Scale<int64_t>>("Scale", kCpu)),
      std::unique_ptr<OrtLiteCustomOp>(CreateLiteCustomOp("Append", kCpu, append)),
      std::unique_ptr<OrtLiteCustomOp>(CreateLiteCustomOp<Difference>("Difference", kCpu))};
  // The domain must outlive the options, and this is never told when they go.
  static OrtCustomOpDomain* const domain = [] {
    Ort::CustomOpDomain made("test.custom");
    for (const auto& op : operators) made.Add(op.get());
    return made.release();
  }();
  return Ort::GetApi().AddCustomOpDomain(options, domain);
}
