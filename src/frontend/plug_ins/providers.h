// Providers that come as the C table of onward/provider.h.
#pragma once

#include <filesystem>
#include <string>

namespace onward::frontend {

/// Adds a shared library's provider to the process's, and returns its name. The same library may be
/// given again. Throws if it is no provider, or is for another version.
std::string register_provider_library(const std::filesystem::path& library);

}  // namespace onward::frontend
