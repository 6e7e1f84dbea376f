// For the files that call Windows itself.
#pragma once

#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <filesystem>
#include <memory>
#include <string>

namespace onward::os {

/// Returns Windows' own words for an error or an HRESULT.
std::string describe(DWORD error);

std::string narrow(std::wstring_view wide);

/// Returns the path made absolute, and marked so that it may be longer than MAX_PATH.
std::wstring long_path(const std::filesystem::path& path);

/// Returns where Windows keeps its own libraries.
std::filesystem::path system_folder();

struct HandleCloser {
  void operator()(HANDLE handle) const {
    if (handle != INVALID_HANDLE_VALUE) CloseHandle(handle);
  }
};
using OwnedHandle = std::unique_ptr<void, HandleCloser>;

}  // namespace onward::os
