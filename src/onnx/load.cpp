// Opening a file, and saying what it is when it is not a model.

#include <algorithm>
#include <protozero/exception.hpp>

#include "base/error.h"
#include "base/memory/file.h"
#include "base/system/path.h"
#include "onnx/adjust.h"
#include "onnx/import.h"
#include "onnx/onnx.h"
#include "onnx/survey.h"
#include "onnx/wire.h"

namespace onward::onnx {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

std::string_view contents(const Buffer& file) {
  return {static_cast<const char*>(file.handle()), file.size()};
}

/// Says what a file that fails to parse really is, and what to do about it.
std::string diagnose(std::string_view bytes) {
  if (bytes.empty()) return "it is empty; download or export it again";
  if (bytes[0] == '\x08') {  // Every ONNX writer starts with the IR version.
    return text("it is truncated or damaged ({} bytes); download or export it again", bytes.size());
  }
  std::string head(bytes.substr(0, 1024));
  const auto holds = [&](std::string_view part) { return head.find(part) != std::string::npos; };
  const std::string_view convert = "export the model with torch.onnx.export";
  if (head.starts_with("PK\x03\x04") && (holds(".pkl") || holds("/data/") || holds("/archive"))) {
    return text("it is a PyTorch archive; {}", convert);
  }
  if (head.starts_with("PK\x03\x04")) return "it is a zip archive; unpack it";
  if (head.starts_with("\x80\x02") || head.starts_with("\x80\x04") ||
      head.starts_with("\x80\x05")) {
    return text("it is a Python pickle, such as a PyTorch checkpoint; {}", convert);
  }
  if (head.starts_with("\x1f\x8b")) return "it is compressed with gzip; unpack it";
  if (head.starts_with("GGUF")) return "it is a GGUF file; look for an ONNX export of the model";
  if (head.starts_with("\x89HDF")) return "it is an HDF5 (Keras) file; convert it with tf2onnx";
  const std::string_view tag = bytes.substr(std::min<size_t>(4, bytes.size()), 6);
  if (tag.starts_with("ORTM")) return "it is in onnxruntime's .ort format; use the .onnx original";
  if (tag.starts_with("TFL3")) return "it is a TensorFlow Lite file; convert it with tf2onnx";
  if (tag == "\0\0\0\0{\""sv)
    return text(
        "it is a safetensors file, with no graph; for a language model, give its folder to `onward "
        "chat` or `onward convert`, or else {}",
        convert);
  if (holds("version https://git-lfs")) {
    return "it is a Git LFS pointer; run `git lfs pull` to fetch the real file";
  }
  std::ranges::transform(head, head.begin(), [](unsigned char c) { return std::tolower(c); });
  if (holds("<!doctype html") || holds("<html")) {
    return "it is an HTML page; download the file itself rather than the page that shows it";
  }
  return "its contents are not recognised; check that it was exported as ONNX";
}

/// Returns the folder of the path as given, and of each link on the way to the file itself.
std::vector<fs::path> data_folders(const fs::path& model) {
  constexpr size_t kMaxLinks = 40;
  std::vector<fs::path> folders;
  std::error_code no_link;
  for (fs::path path = fs::absolute(model); !no_link && folders.size() < kMaxLinks;) {
    std::error_code ignored;
    folders.push_back(fs::weakly_canonical(path.parent_path(), ignored));
    path = folders.back() / fs::read_symlink(path, no_link);
  }
  return folders;
}

std::shared_ptr<Buffer> open(const Source& source) {
  if (const auto* path = std::get_if<fs::path>(&source)) return map_file(*path);
  const std::string_view bytes = std::get<Bytes>(source).contents;
  return Tensor::borrow(DType::kUInt8, {std::ssize(bytes)}, bytes.data()).buffer();
}

ModelMessage read_messages(const Buffer& file, TensorReader& tensors) {
  try {
    return parse_messages(contents(file), tensors);
  } catch (const protozero::exception&) {
    fail(ErrorCode::kInvalidProtobuf, "expected an ONNX model, but {}", diagnose(contents(file)));
  }
}

std::string quoted(const fs::path& path) { return text("'{}'", to_utf8(path)); }

/// While a model loads, a wrong argument is the model's fault.
template <class Work>
auto loading(const Source& source, const Work& work) {
  const auto where = [&] {
    const auto* path = std::get_if<fs::path>(&source);
    return "cannot load " + (path != nullptr ? quoted(*path) : "the model's bytes");
  };
  try {
    return with_context(work, where);
  } catch (Error& error) {
    if (error.code() == ErrorCode::kInvalidArgument) error.set_code(ErrorCode::kInvalidGraph);
    throw;
  }
}

Datum read_value(std::string_view message, Type type, TensorReader& tensors) {
  using namespace container_field;
  const bool is_optional = std::exchange(type.optional, false);
  if (!is_optional && type.is_tensor()) return tensors.read(message).tensor.owned();
  if (type.kind != Kind::kTensor && type.kind != Kind::kSequence) {
    fail(ErrorCode::kNotImplemented, "a {} cannot be read from a file", type);
  }
  Datum::Sequence items;
  for (Reader reader(message); reader.next();) {
    if (reader.field() == kTensor)
      items.push_back(read_value(reader.bytes(), {type.dtype}, tensors));
    if (reader.field() == kSequence && is_optional)
      items.push_back(read_value(reader.bytes(), type, tensors));
  }
  if (!is_optional) return items;
  return items.empty() ? Datum() : items[0];
}

/// Decodes no tensor, and notes the external files that they name.
ModelMessage skim(const Source& source, std::set<std::string>& files) {
  const auto file = open(source);
  TensorReader lister(file, {});
  lister.only_list_files(files);
  return loading(source, [&] { return read_messages(*file, lister); });
}

}  // namespace

ModelMessage read_model(const Source& source, const LoadOptions& options) {
  const auto file = open(source);
  std::vector<fs::path> folders;
  if (std::error_code ignored; !options.data_folder.empty()) {
    folders = {fs::weakly_canonical(options.data_folder, ignored)};
  } else if (const auto* path = std::get_if<fs::path>(&source)) {
    folders = data_folders(*path);
  }
  TensorReader tensors(file, std::move(folders));
  tensors.stand_in(options.files, options.initializers);
  ModelMessage message = loading(source, [&] { return read_messages(*file, tensors); });
  message.metadata.data_files = tensors.opened_files();
  adjust(message, options);
  loading(source, [&] {
    if (const Strings missing = survey(message, *options.ops); !missing.empty()) {
      fail(ErrorCode::kNotImplemented, "it uses operators that Onward lacks:\n  {}\n{}",
           join(missing, "\n  "), remedy_for_missing_operators(message.metadata));
    }
  });
  return message;
}

Model import_model(const ModelMessage& message, const Source& source,
                   std::shared_ptr<const OpRegistry> ops) {
  return loading(source, [&] { return import_model(message, std::move(ops)); });
}

Model load_model(const Source& source, const LoadOptions& options) {
  const ModelMessage message = read_model(source, options);
  return loading(source, [&] { return import_model(message, options.ops, options.keeps_macros); });
}

Metadata read_metadata(const Source& source) {
  std::set<std::string> files;
  return skim(source, files).metadata;
}

Summary summarize_model(const fs::path& path, const OpRegistry& ops) {
  const auto file = map_file(path);
  return loading(path, [&] {
    TensorReader tensors(file, data_folders(path));
    ModelMessage message = read_messages(*file, tensors);
    Strings unsupported = survey(message, ops);
    return Summary{{nullptr, model_inputs(message), message.graph.outputs, message.metadata},
                   std::move(unsupported)};
  });
}

std::set<std::string> external_data_files(const fs::path& path) {
  std::set<std::string> files;
  skim(path, files);
  return files;
}

NamedTensor load_tensor(const fs::path& path) {
  const auto file = map_file(path);
  try {
    NamedTensor result = TensorReader(file, data_folders(path)).read(contents(*file));
    return {result.name, result.tensor.owned()};
  } catch (const protozero::exception&) {
    fail(ErrorCode::kInvalidProtobuf, "expected {} to hold an ONNX tensor", quoted(path));
  } catch (Error& error) {
    error.add_context("cannot read a tensor from " + quoted(path));
    throw;
  }
}

Datum load_value(const fs::path& path, const Type& type) {
  const auto file = map_file(path);
  TensorReader tensors(file, data_folders(path));
  try {
    return read_value(contents(*file), type, tensors);
  } catch (const protozero::exception&) {
    fail(ErrorCode::kInvalidProtobuf, "expected {} to hold a {}", quoted(path), type);
  }
}

}  // namespace onward::onnx
