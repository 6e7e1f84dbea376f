// Providers that come as the C table of onward/provider.h.
#pragma once

#include <filesystem>

namespace onward::frontend {

/// Adds a shared library's provider to the process's. The same library may be given again. Throws
/// if it is no provider, or is for another version.
void register_provider_library(const std::filesystem::path& library);

}  // namespace onward::frontend
