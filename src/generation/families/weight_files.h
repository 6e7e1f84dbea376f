// A model's weights in safetensors, in one file or in shards.
#pragma once

#include <filesystem>
#include <map>

#include "base/memory/tensor.h"

namespace onward::generation {

constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kShardIndex = "model.safetensors.index.json";

/// Returns the names of the files that hold a folder's weights. The shards need not exist.
std::vector<std::string> weight_file_names(const std::filesystem::path& folder);

class WeightFiles {
 public:
  /// Maps the files and checks their headers. It reads no weights.
  explicit WeightFiles(const std::filesystem::path& folder);

  bool has(const std::string& name) const { return tensors_.contains(name); }
  /// Returns a view of a tensor of floats, or of bytes, which must have this shape.
  Tensor floats(const std::string& name, const Shape& shape) const;
  Tensor bytes(const std::string& name, const Shape& shape) const;
  /// Has a tensor stand in for that of the files.
  void replace(const std::string& name, Tensor tensor) { tensors_[name] = std::move(tensor); }
  /// Returns the type of the largest tensor of floats, or float32 if there is none.
  DType main_type() const;

  /// Returns the first of the prefixes with which there is a tensor of this name, or else the
  /// first.
  std::string prefix_of(const std::string& name, std::initializer_list<const char*> prefixes) const;

 private:
  const Tensor& find(const std::string& name, const Shape& shape) const;

  std::map<std::string, Tensor> tensors_;
  /// Holds the errors of the tensors that cannot be read. They matter only if those are asked for.
  std::map<std::string, std::string> faults_;
};

}  // namespace onward::generation
