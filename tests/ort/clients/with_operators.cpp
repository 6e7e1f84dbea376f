// Runs a model from the string "x" to the string "y", with a library of operators, and prints it.
// Python loads this, since onnxruntime-extensions needs Python's symbols in its process.
#include <onnxruntime_cxx_api.h>

#include <cstdio>
#include <exception>

extern "C" int print_result(const char* operators, const char* model, const char* text) try {
  const Ort::Env environment;
  Ort::SessionOptions options;
  options.RegisterCustomOpsLibrary(operators);
  Ort::Session session(environment, model, options);

  const int64_t count = 1;
  Ort::AllocatorWithDefaultOptions allocator;
  auto x = Ort::Value::CreateTensor(allocator, &count, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  x.FillStringTensor(&text, 1);
  const char *input = "x", *output = "y";
  const auto y = session.Run(Ort::RunOptions(), &input, &x, 1, &output, 1);
  std::puts(y[0].GetStringTensorElement(0).c_str());
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
