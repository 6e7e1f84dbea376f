// TensorProto messages to tensors.
#pragma once

#include <filesystem>
#include <map>

#include "onnx/onnx.h"

namespace onward::onnx {

class TensorReader {
 public:
  /// Messages lie within `file`. External data is looked for relative to each of `folders` in turn.
  /// It must lie within one, or among the blobs of a Hugging Face cache that one is in.
  TensorReader(std::shared_ptr<Buffer> file, std::vector<std::filesystem::path> folders)
      : file_(std::move(file)), folders_(std::move(folders)) {}

  /// From now on, tensors are not decoded, and the external files that they name are noted instead.
  void only_list_files(std::set<std::string>& files) { listed_files_ = &files; }

  /// These take the place of external files, and of the tensors that lie in them. The map of
  /// tensors must outlive the reader.
  void stand_in(std::map<std::string, std::shared_ptr<Buffer>> files,
                const std::map<std::string, Tensor>& tensors) {
    external_files_ = std::move(files);
    stand_ins_ = &tensors;
  }
  /// Returns the data files that were read, as `Metadata::data_files` lists them.
  const std::map<std::string, std::string>& opened_files() const { return opened_files_; }

  NamedTensor read(std::string_view message);
  /// Reads a SparseTensorProto, as a dense tensor.
  NamedTensor read_sparse(std::string_view message);

 private:
  struct Fields;

  Tensor decode(const Fields& fields);
  Tensor decode_external(const Fields& fields, DType dtype);
  std::filesystem::path locate(const std::string& location) const;

  std::shared_ptr<Buffer> file_;
  std::vector<std::filesystem::path> folders_;
  std::map<std::string, std::shared_ptr<Buffer>> external_files_;
  std::map<std::string, std::string> opened_files_;
  const std::map<std::string, Tensor>* stand_ins_ = nullptr;
  std::set<std::string>* listed_files_ = nullptr;
  /// Counts the bytes that sparse tensors have been expanded into.
  size_t dense_bytes_ = 0;
};

/// Throws unless `given` can take the place of a tensor of this type and shape.
void require_replaces(const Tensor& given, std::string_view name, DType dtype, const Shape& shape);

}  // namespace onward::onnx
