// LoRA adapters, and their folders in PEFT's format.
#pragma once

#include "adapters/products.h"
#include "base/memory/safetensors.h"

namespace onward::adapters {

// A module's two matrices are named by these, after the module.
constexpr const char* kFirstFactor = ".lora_A.weight";
constexpr const char* kSecondFactor = ".lora_B.weight";

/// A LowRank adds scale * b @ a to a matrix that has a row for each output. Both are float32.
struct LowRank {
  Tensor a;
  Tensor b;
  double scale;

  int64_t rank() const { return a.shape()[0]; }
};

struct Adapter {
  std::map<std::string, LowRank> modules;
  /// These weights were trained whole. PEFT calls their owners "modules_to_save".
  Tensors weights = {};
  /// This names the model that it was trained on, for people and for PEFT.
  std::string base_model = {};
  bool is_for_language_model = false;
  double dropout = 0;
};

/// `path` is a folder, or one of the two files in it. Throws, naming the cause, if the adapter is
/// damaged or is anything but plain LoRA.
Adapter read_adapter(const std::filesystem::path& path);
/// Makes the folder if need be. Other files in it stay.
void write_adapter(const Adapter& adapter, const std::filesystem::path& folder);

/// Returns the adapter with its modules under the names that the products have for them. Throws if
/// one is not among those, or has other sizes.
Adapter fit_to(Adapter adapter, const std::vector<Product>& products);

/// Returns one LowRank for a whole product, from any number for its modules. Its scale is 1.
LowRank stack(const std::vector<std::pair<Module, LowRank>>& parts, int64_t outputs);

/// Returns the sum of a matrix and a change to it, in float32.
Tensor merge(const Tensor& matrix, bool is_transposed, const LowRank& change, int threads);

}  // namespace onward::adapters
