#include "generation/families/weight_files.h"

#include <set>

#include "base/memory/safetensors.h"
#include "base/system/path.h"
#include "generation/families/settings.h"

namespace onward::generation {

std::vector<std::string> weight_file_names(const std::filesystem::path& folder) {
  std::error_code unused;
  if (exists(folder / kWeightsFile, unused) || !exists(folder / kShardIndex, unused))
    return {kWeightsFile};
  const Json index = read_json_object(folder / kShardIndex);
  const Json& shards = index["weight_map"];
  require(!shards.members().empty(), "expected {} to have a 'weight_map'", kShardIndex);
  std::set<std::string> names;
  for (const auto& [tensor, shard] : shards.members()) {
    require(shard.is_string() && shard.string().find_first_of("/\\:") == std::string::npos,
            "expected {} to name a file beside it for '{}', got {}", kShardIndex, tensor,
            shard.dump());
    names.insert(shard.string());
  }
  return {names.begin(), names.end()};
}

WeightFiles::WeightFiles(const std::filesystem::path& folder) {
  for (const std::string& name : weight_file_names(folder)) {
    const auto about = [&] { return text("cannot read '{}'", name); };
    const SafetensorsFile file =
        with_context([&] { return SafetensorsFile(folder / utf8_path(name)); }, about);
    for (const std::string& tensor : file.names()) {
      try {
        tensors_[tensor] = file.tensor(tensor);
      } catch (const Error& error) {
        faults_[tensor] =
            text("cannot read the tensor '{}' in '{}': {}", tensor, name, error.what());
        tensors_[tensor] = {};
      }
    }
  }
}

const Tensor& WeightFiles::find(const std::string& name, const Shape& shape) const {
  constexpr std::string_view kRemedy = "download the model again, or mend its config.json";
  if (faults_.contains(name))
    fail(ErrorCode::kInvalidGraph, "{}; download the model again", faults_.at(name));
  if (!has(name))
    fail(ErrorCode::kInvalidGraph, "its weights lack the tensor '{}'; {}", name, kRemedy);
  const Tensor& tensor = tensors_.at(name);
  if (tensor.shape() != shape) {
    fail(ErrorCode::kInvalidGraph, "expected the tensor '{}' to have shape {}, got {}; {}", name,
         shape, tensor.shape(), kRemedy);
  }
  return tensor;
}

Tensor WeightFiles::floats(const std::string& name, const Shape& shape) const {
  const Tensor& tensor = find(name, shape);
  require(is_float(tensor.dtype()), "expected the tensor '{}' to hold floats, got {}", name,
          tensor.dtype());
  return tensor;
}

Tensor WeightFiles::bytes(const std::string& name, const Shape& shape) const {
  const Tensor& tensor = find(name, shape);
  require(tensor.dtype() == DType::kUInt8, "expected the tensor '{}' to hold bytes, got {}", name,
          tensor.dtype());
  return tensor;
}

DType WeightFiles::main_type() const {
  const Tensor* largest = nullptr;
  for (const auto& [name, tensor] : tensors_) {
    if (is_float(tensor.dtype()) && (largest == nullptr || tensor.size() > largest->size()))
      largest = &tensor;
  }
  return largest != nullptr ? largest->dtype() : DType::kFloat32;
}

std::string WeightFiles::prefix_of(const std::string& name,
                                   std::initializer_list<const char*> prefixes) const {
  const auto* found = std::ranges::find_if(prefixes, [&](auto each) { return has(each + name); });
  return *(found != prefixes.end() ? found : prefixes.begin());
}

}  // namespace onward::generation
