// Runs a model on a GPU as onnxruntime's samples do, with its tensors kept there:
// on_gpu MODEL (CUDA | DML). The model takes "x" and gives "y", each four floats. It prints the
// available providers, the result and the path of a trace.

#include <onnxruntime_cxx_api.h>

#include <array>
#include <iostream>

namespace {

/// This is the start of OrtDmlApi, whose own header needs Direct3D's.
struct DirectMlTable {
  OrtStatus* (*append)(OrtSessionOptions*, int device_id);
};

void append(Ort::SessionOptions& options, bool is_cuda) {
  if (is_cuda) {
    Ort::CUDAProviderOptions cuda;
    cuda.Update({{"device_id", "0"}, {"cudnn_conv_algo_search", "HEURISTIC"}});
    options.AppendExecutionProvider_CUDA_V2(*cuda);
    options.AppendExecutionProvider_CUDA(OrtCUDAProviderOptions());
    return;
  }
  const void* table = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetExecutionProviderApi("DML", ORT_API_VERSION, &table));
  Ort::ThrowOnError(static_cast<const DirectMlTable*>(table)->append(options, 0));
}

void run(const char* model, bool is_cuda) {
  for (const std::string& name : Ort::GetAvailableProviders()) std::cout << name << ' ';
  const Ort::Env env;
  Ort::SessionOptions options;
  options.EnableProfiling("trace");
  append(options, is_cuda);
  Ort::Session session(env, model, options);

  const Ort::MemoryInfo memory(is_cuda ? "Cuda" : "DML", OrtDeviceAllocator, 0, OrtMemTypeDefault);
  const Ort::Allocator allocator(session, memory);
  const int64_t size = 4;
  std::array<float, 4> numbers = {1, -2, 3, -4};
  Ort::Value on_host =
      Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault),
                               numbers.data(), numbers.size(), &size, 1);
  const auto copy = [&](const OrtValue* source, OrtValue* target) {
    Ort::ThrowOnError(Ort::GetApi().CopyTensors(env, &source, &target, nullptr, 1));
  };
  Ort::Value x = Ort::Value::CreateTensor<float>(allocator, &size, 1);
  copy(on_host, x);

  Ort::IoBinding binding(session);
  // CUDA's memory has pointers, so a tensor can lie over it.
  if (is_cuda) {
    binding.BindInput("x", Ort::Value::CreateTensor(memory, x.GetTensorMutableData<float>(),
                                                    numbers.size(), &size, 1));
  } else {
    binding.BindInput("x", x);
  }
  binding.BindOutput("y", memory);
  session.Run(Ort::RunOptions(), binding);
  const std::vector<Ort::Value> outputs = binding.GetOutputValues();
  copy(outputs[0], on_host);
  std::cout << '\n' << outputs[0].GetTensorMemoryInfo().GetAllocatorName();
  for (const float number : numbers) std::cout << ' ' << number;
  std::cout << '\n'
            << session.EndProfilingAllocated(Ort::AllocatorWithDefaultOptions()).get() << '\n';
}

}  // namespace

int main(int, char** arguments) {
  try {
    run(arguments[1], arguments[2] == std::string("CUDA"));
    return 0;
  } catch (const std::exception& error) {
    std::cout << error.what() << '\n';
    return 1;
  }
}
