// ONNX files to and from the IR. Differences between opsets end here.
#pragma once

#include <filesystem>
#include <set>
#include <string_view>

#include "graph/model.h"

namespace onward::onnx {

/// Large constants in the result are views of the mapped file.
Model load_model(const std::filesystem::path& path, std::shared_ptr<const OpRegistry> ops);

/// Large constants in the result are views of `bytes`, which must outlive them. External data is
/// looked for in `data_folder`, and refused if that is empty.
Model parse_model(std::string_view bytes, std::shared_ptr<const OpRegistry> ops,
                  const std::filesystem::path& data_folder = {});

/// A model's interface and metadata, with no graph. It works even if the model cannot be run.
struct Summary {
  Model model;
  /// One line for each operator that Onward lacks.
  std::vector<std::string> unsupported;
};
Summary summarize_model(const std::filesystem::path& path, const OpRegistry& ops);

/// The files, relative to the model's folder, that hold its external data. They need not exist.
std::set<std::string> external_data_files(const std::filesystem::path& path);

struct SaveOptions {
  /// Puts the weights in a second file. A model too large for one file gets that regardless.
  bool external_data = false;
};

/// Writes the file whole or not at all. The graph must hold no private operators.
void save_model(const Model& model, const std::filesystem::path& path, SaveOptions options = {});

/// Reads a file that holds one TensorProto.
struct NamedTensor {
  std::string name;
  Tensor tensor;
};
NamedTensor load_tensor(const std::filesystem::path& path);

/// Reads a file that holds one value of this type: a TensorProto, SequenceProto or OptionalProto.
Datum load_value(const std::filesystem::path& path, const Type& type);

}  // namespace onward::onnx
