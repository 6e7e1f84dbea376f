// Reading files in the safetensors format.
#pragma once

#include <filesystem>

#include "base/json.h"
#include "base/memory/tensor.h"

namespace onward {

class SafetensorsFile {
 public:
  static constexpr const char* kMetadata = "__metadata__";

  /// Maps the file, and reads its header alone.
  explicit SafetensorsFile(const std::filesystem::path& path);

  /// Returns the format's name for a type, such as "F32".
  static std::string_view label_of(DType dtype);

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

}  // namespace onward
