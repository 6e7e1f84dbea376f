// Reading and writing files in the safetensors format.
#pragma once

#include <filesystem>

#include "base/json.h"
#include "base/memory/tensor.h"

namespace onward {

/// Tensors are kept on the host, by name.
using Tensors = std::map<std::string, Tensor>;

class SafetensorsFile {
 public:
  /// Maps the file, and reads its header alone.
  explicit SafetensorsFile(const std::filesystem::path& path);

  const Json& metadata() const { return metadata_; }
  std::vector<std::string> names() const;
  /// Returns a view of the file, which need not be aligned. Throws if the tensor is damaged.
  Tensor tensor(std::string_view name) const;

 private:
  std::shared_ptr<Buffer> file_;
  size_t data_start_ = 0;
  Json entries_;
  Json metadata_;
};

/// Writes the file whole or not at all. `metadata` is an object of strings.
void write_safetensors(const Tensors& tensors, Json metadata, const std::filesystem::path& path);

}  // namespace onward
