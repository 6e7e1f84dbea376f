#include "onnx/data_files.h"

#include <algorithm>
#include <fstream>

#include "base/error.h"
#include "base/memory/file.h"
#include "base/system/path.h"
#include "onnx/onnx.h"

namespace onward::onnx {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSuffix = ".data";

bool is_named_after(std::string_view name, const std::string& model) {
  if (!name.ends_with(kSuffix)) return false;
  name.remove_suffix(kSuffix.size());
  return name == model || (name.starts_with(model + '.') &&
                           name.find_first_not_of("0123456789", model.size() + 1) == name.npos);
}

/// Returns the names of a file's external data, of which there are none if it is no model. Returns
/// no value if the file cannot be read.
std::optional<std::set<std::string>> data_named_by(const fs::path& file) {
  constexpr int kFirstByte = 0x08;  // Every ONNX writer starts with the IR version.
  const std::set<std::string> none;
  if (std::error_code ignored; !fs::is_regular_file(file, ignored)) return none;
  std::ifstream stream(file, std::ios::binary);
  if (!stream) return std::nullopt;
  if (stream.get() != kFirstByte) return none;
  try {
    return external_data_files(file);
  } catch (const Error& error) {
    return error.code() == ErrorCode::kInvalidProtobuf ? std::optional(none) : std::nullopt;
  }
}

/// Returns whether a model in the data file's folder uses it or might, other than the one `apart`.
bool may_be_used(const fs::path& data, const fs::path& apart) {
  const fs::path folder = data.has_parent_path() ? data.parent_path() : ".";
  const auto is_data = [&](const std::string& name) {
    return is_same_file(folder / utf8_path(name), data);
  };
  std::error_code error;
  for (fs::directory_iterator file(folder, error); !error && file != fs::directory_iterator();
       file.increment(error)) {
    if (file->path().filename() == data.filename() || file->path().filename() == apart.filename())
      continue;
    const auto names = data_named_by(file->path());
    if (!names || std::ranges::any_of(*names, is_data)) return true;
  }
  return static_cast<bool>(error);
}

bool may_write_data(const fs::path& model, const std::string& name,
                    const std::map<std::string, std::string>& read) {
  const fs::path data = model.parent_path() / utf8_path(name);
  if (name.empty() || to_utf8(data.filename()) != name || is_same_file(data, model)) return false;
  std::error_code ignored;
  if (!fs::exists(fs::symlink_status(data, ignored))) return true;
  const auto is_data = [&](const auto& source) {
    return is_same_file(utf8_path(source.second), data);
  };
  return !fs::is_symlink(model, ignored) &&
         data_named_by(model).value_or(std::set<std::string>()).contains(name) &&
         std::ranges::none_of(read, is_data) && !may_be_used(data, model);
}

}  // namespace

fs::path choose_data_path(const fs::path& model, const std::string& wanted,
                          const std::map<std::string, std::string>& read) {
  if (may_write_data(model, wanted, read)) return model.parent_path() / utf8_path(wanted);
  std::error_code ignored;
  fs::path path = utf8_path(text("{}{}", to_utf8(model), kSuffix));
  for (int i = 1; fs::exists(fs::symlink_status(path, ignored)); ++i) {
    path = utf8_path(text("{}.{}{}", to_utf8(model), i, kSuffix));
  }
  return path;
}

std::vector<fs::path> own_data_files(const fs::path& model) {
  std::vector<fs::path> files;
  // Only the link is replaced, and the model that it leads to lives on.
  if (std::error_code ignored; fs::is_symlink(model, ignored)) return files;
  for (const std::string& name : data_named_by(model).value_or(std::set<std::string>())) {
    if (is_named_after(name, to_utf8(model.filename())))
      files.push_back(model.parent_path() / utf8_path(name));
  }
  return files;
}

void remove_if_unused(const fs::path& data) {
  if (std::error_code ignored; !may_be_used(data, data)) fs::remove(data, ignored);
}

}  // namespace onward::onnx
