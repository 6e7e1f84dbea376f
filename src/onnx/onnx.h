// ONNX files to and from the IR. Differences between opsets end here.
#pragma once

#include <filesystem>
#include <set>
#include <string_view>

#include "base/system/log.h"
#include "graph/model.h"
#include "onnx/substitution.h"

namespace onward::onnx {

struct Bytes {
  std::string_view contents;
};
using Source = std::variant<std::filesystem::path, Bytes>;

struct LoadOptions {
  std::shared_ptr<const OpRegistry> ops = {};
  /// Says where external data is, if it is not beside the model's file.
  std::filesystem::path data_folder = {};
  /// Holds the bytes of external data files, by the names that the model gives them.
  std::map<std::string, std::shared_ptr<Buffer>> files = {};
  /// These replace the model's own, whose external data then need not exist.
  std::map<std::string, Tensor> initializers = {};
  /// These fix the inputs' dynamic dimensions.
  std::map<std::string, int64_t> sizes_by_name = {};
  std::map<std::string, int64_t> sizes_by_denotation = {};  ///< The keys are in upper case.
  std::vector<Substitution> substitutions = {};
  Logger logger = {};
  /// Leaves macros unexpanded, so that a saved copy has the file's own fused operators. Nothing is
  /// then known of the shapes that follow one.
  bool keeps_macros = false;
};

/// Large constants in the result are views of the mapped file, or of the bytes and tensors that
/// were given, which must outlive them.
Model load_model(const Source& source, const LoadOptions& options);

/// Returns what a model says about itself, without its counts. None of its tensors is read.
Metadata read_metadata(const Source& source);

/// A Summary is a model's interface and metadata, with no graph. It works even if the model cannot
/// be run.
struct Summary {
  Model model;
  /// Has one line for each operator that Onward lacks.
  std::vector<std::string> unsupported;
};
Summary summarize_model(const std::filesystem::path& path, const OpRegistry& ops);

/// Returns the files, relative to the model's folder, that hold its external data. They need not
/// exist.
std::set<std::string> external_data_files(const std::filesystem::path& path);

struct SaveOptions {
  /// Puts the weights in a second file. A model too large for one file gets that regardless.
  bool external_data = false;
  /// That file gets this name, unless that would destroy a file of another model's, or of no
  /// model's.
  std::string data_name = {};
  /// Smaller weights stay in the model's own file.
  size_t least_external_bytes = 1024;
};

/// Writes the file whole or not at all, and then removes the data file of the model that it has
/// replaced, unless another needs that. The graph must hold no private operators.
void save_model(const Model& model, const std::filesystem::path& path,
                const SaveOptions& options = {});

/// Reads a file that holds one TensorProto.
struct NamedTensor {
  std::string name;
  Tensor tensor;
};
NamedTensor load_tensor(const std::filesystem::path& path);

/// Reads a file that holds one value of this type: a TensorProto, SequenceProto or OptionalProto.
Datum load_value(const std::filesystem::path& path, const Type& type);

}  // namespace onward::onnx
