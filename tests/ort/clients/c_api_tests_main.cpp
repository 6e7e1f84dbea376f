// Starts onnxruntime's own tests of its C API. Their usual main function needs its private code.
#include <gtest/gtest.h>
#include <onnxruntime_cxx_api.h>

#include <cstdio>
#include <exception>
#include <memory>
#include <string>
#include <vector>

std::unique_ptr<Ort::Env> ort_env;

namespace onnxruntime {
// The tests' own exceptions ask for this.
std::vector<std::string> GetStackTrace() { return {}; }
}  // namespace onnxruntime

int main(int argc, char** argv) try {
  testing::InitGoogleTest(&argc, argv);
  // As in onnxruntime's own program, the environment has threads that sessions may share.
  const OrtApi& api = Ort::GetApi();
  OrtThreadingOptions* threading = nullptr;
  Ort::ThrowOnError(api.CreateThreadingOptions(&threading));
  ort_env = std::make_unique<Ort::Env>(threading, ORT_LOGGING_LEVEL_WARNING, "Default");
  api.ReleaseThreadingOptions(threading);
  const int status = RUN_ALL_TESTS();
  ort_env.reset();
  return status;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
