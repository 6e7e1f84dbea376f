// What is fuzzed. A target may refuse its input with an Error. Anything else that goes wrong is a
// finding: another exception, a crash, a sanitizer's report, a hang, or memory beyond the limit.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "frontend/options.h"
#include "hostile.h"

namespace onward::fuzz {

struct Target {
  void (*run)(std::string_view input);
  /// Changes an input in a way that knows its structure, or throws an Error. It is null for a
  /// target that takes bytes alone.
  std::string (*mutate)(std::string_view input, Hostile& random) = nullptr;
  /// Likewise, this joins two inputs.
  std::string (*cross)(std::string_view a, std::string_view b, Hostile& random) = nullptr;
};

Target checkpoint_target();
Target config_target();
Target graph_target();
Target model_target();
Target safetensors_target();
Target table_target();
Target tensor_target();

/// Returns options with one thread and a small memory limit.
frontend::Options modest_options();
/// Stops a run that goes on, as a model is free to.
RunOptions impatient();
/// Returns whether `work` was not refused.
bool attempt(FunctionRef<void()> work);
[[noreturn]] void report(std::string_view finding);
/// Reports a failure that Onward calls its own fault. Pass only messages with the code `kFail`,
/// since those about bad input may quote any text.
void report_if_internal(std::string_view failure);

/// This folder lasts as long as the process.
const std::filesystem::path& scratch_folder();
/// Writes to that folder, and returns the path.
std::filesystem::path scratch_file(std::string_view name, std::string_view contents);
std::string contents_of(const std::filesystem::path& path);

}  // namespace onward::fuzz

// libFuzzer's interface. ONWARD_FUZZ_TARGET names the target.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t* a, size_t a_size, const uint8_t* b, size_t b_size,
                                 uint8_t* out, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);
}
// NOLINTEND(readability-identifier-naming)
