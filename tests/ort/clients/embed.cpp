// Prints the library's description of itself, and MiniLM's states: embed MODEL TOKEN...
#include <onnxruntime_cxx_api.h>

#include <array>
#include <cstdio>
#include <exception>
#include <string>
#include <vector>

int main(int argc, char** argv) try {
  std::vector<int64_t> ids;
  for (int i = 2; i < argc; ++i) ids.push_back(std::stoll(argv[i]));
  std::vector<int64_t> ones(ids.size(), 1), zeros(ids.size());

  const Ort::Env environment;
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(2).SetGraphOptimizationLevel(ORT_ENABLE_ALL);
  Ort::Session session(environment, argv[1], options);

  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const std::array<int64_t, 2> shape = {1, argc - 2};
  const auto over = [&](std::vector<int64_t>& row) {
    return Ort::Value::CreateTensor(memory, row.data(), row.size(), shape.data(), shape.size());
  };
  const std::array names = {"input_ids", "attention_mask", "token_type_ids"};
  const std::array inputs = {over(ids), over(ones), over(zeros)};
  const std::string output = session.GetOutputNames().at(0);
  const char* wanted = output.c_str();
  const auto outputs =
      session.Run(Ort::RunOptions(), names.data(), inputs.data(), inputs.size(), &wanted, 1);

  std::puts(Ort::GetBuildInfoString().c_str());
  const auto* states = outputs[0].GetTensorData<float>();
  const size_t count = outputs[0].GetTensorTypeAndShapeInfo().GetElementCount();
  for (size_t i = 0; i < count; ++i) std::printf("%.9g ", states[i]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
