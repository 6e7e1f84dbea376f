// The files beside a model that Onward writes its external data to: NAME.data and NAME.1.data, for
// a model called NAME. A model that is replaced must stay whole until the new one is. So the new
// data goes to a new file, and the old data is removed last.
#pragma once

#include <filesystem>
#include <vector>

namespace onward::onnx {

/// Returns the first name for the model's external data that no file has. A file that exists may
/// hold another model's weights.
std::filesystem::path unused_data_path(const std::filesystem::path& model);

/// Returns the data files with our own kind of name that the model at this path uses. There are
/// none if no model is there.
std::vector<std::filesystem::path> own_data_files(const std::filesystem::path& model);

/// Removes the file, unless a model in its folder uses it or might.
void remove_if_unused(const std::filesystem::path& data);

}  // namespace onward::onnx
