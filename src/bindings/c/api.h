// What the files of the C API share.
#pragma once

#include <onward/onward.h>

#include "frontend/options.h"

struct OnwardValue {
  onward::Datum datum;
};

struct OnwardOptions : onward::frontend::Options {};

namespace onward::c {

/// Turns what `work` throws into a status and this thread's message.
OnwardStatus guarded(FunctionRef<void()> work) noexcept;

/// `*pointer`, unless it is null. `name` is the argument's.
template <class T>
T& given(T* pointer, const char* name) {
  require(pointer != nullptr, "expected the argument '{}', got NULL", name);
  return *pointer;
}

/// An array may be null if it is empty.
template <class T>
std::span<T> given(T* pointer, size_t count, const char* name) {
  return {count > 0 ? &given(pointer, name) : pointer, count};
}

inline std::string given_text(const char* pointer, const char* name) {
  return &given(pointer, name);
}

inline std::filesystem::path given_path(const char* pointer) {
  return reinterpret_cast<const char8_t*>(&given(pointer, "path"));
}

}  // namespace onward::c
