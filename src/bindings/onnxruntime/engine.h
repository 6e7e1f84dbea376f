// Finding libonward from the library that stands in for onnxruntime's.
//
// Nothing in this folder uses the C++ runtime or the engine's layers. Nor does it take a lock,
// since programs call it from their libraries' constructors, while the loader holds a lock of its
// own.
#pragma once

#include <cstdio>

namespace onward::stand_in {

#ifdef _WIN32
constexpr char kEngineFile[] = "libonward.dll";
#elif defined(__APPLE__)
constexpr char kEngineFile[] = "libonward.1.dylib";
#else
constexpr char kEngineFile[] = "libonward.so.1";
#endif

/// Says why the first file that was found is of no use. It stays empty if none was found.
struct Failure {
  void note(const char* file, const char* problem) {
    if (text[0] == '\0') std::snprintf(text, sizeof text, "%s %s", file, problem);
  }

  char text[1024] = "";
};

constexpr char kTooOld[] = "is too old";

/// Returns a function of libonward, or null. That library is sought beside this one's real file,
/// then in the folder above if this one's is named "onward", as in a CMake install, and then by the
/// system's search. It is never unloaded.
void* find_in_engine(const char* function, Failure& failure);

}  // namespace onward::stand_in
