#pragma once

#include <filesystem>
#include <fstream>

#include "base/memory/tensor.h"

namespace onward::quantization {

/// A Spool is a list of tensors of numbers, which lie in a file for as long as it lives.
class Spool {
 public:
  explicit Spool(const std::filesystem::path& folder);
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool();

  void add(const Tensor& tensor);
  Tensor read(size_t i);

 private:
  struct Entry {
    DType dtype;
    Shape shape;
    std::streamoff offset;
  };

  void require_good() const;

  std::filesystem::path path_;
  std::fstream file_;
  std::vector<Entry> entries_;
};

}  // namespace onward::quantization
