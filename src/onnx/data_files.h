// The files beside a model that Onward writes its external data to: NAME.data and NAME.1.data, for
// a model called NAME. A model that is replaced must stay whole until the new one is. So the new
// data goes to a new file, and the old data is removed last.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace onward::onnx {

/// Returns the path for the model's external data. That has the `wanted` name if no file has, or if
/// only the replaced model uses that file, and it is not among those that were `read`. Otherwise it
/// is the first of our own names that no file has, since a file may hold another model's weights.
std::filesystem::path choose_data_path(const std::filesystem::path& model,
                                       const std::string& wanted,
                                       const std::map<std::string, std::string>& read);

/// Returns the data files with our own kind of name that the model at this path uses. There are
/// none if no model is there.
std::vector<std::filesystem::path> own_data_files(const std::filesystem::path& model);

/// Removes the file, unless a model in its folder uses it or might.
void remove_if_unused(const std::filesystem::path& data);

}  // namespace onward::onnx
