// What the files of the C API share.
#pragma once

#include <onward/onward.h>

#include "frontend/inference_session.h"

struct OnwardValue {
  onward::Datum datum;
  /// This is set if the caller has lent its memory for runs to write into.
  bool is_lent_for_writing = false;
};

struct OnwardOptions : onward::frontend::Options {};

struct OnwardRunOptions {
  /// An asynchronous run shares the flag, so the options may be destroyed before it ends.
  std::shared_ptr<std::atomic<bool>> terminate = std::make_shared<std::atomic<bool>>(false);
};

struct OnwardSession : onward::frontend::InferenceSession {
  using InferenceSession::InferenceSession;
};

namespace onward::c {

/// Turns what `work` throws into a status and this thread's message.
OnwardStatus guarded(FunctionRef<void()> work) noexcept;

/// Returns `*pointer`, or throws an error that names the argument if it is null.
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

inline onnx::Bytes given_bytes(const void* data, size_t bytes) {
  return {{given(static_cast<const char*>(data), bytes, "data").data(), bytes}};
}

inline std::vector<Feed> given_feeds(const char* const* names, const OnwardValue* const* values,
                                     size_t count) {
  std::vector<Feed> feeds;
  for (size_t i = 0; i < count; ++i) {
    feeds.push_back({&given(given(names, count, "input_names")[i], "input_names"),
                     given(given(values, count, "inputs")[i], "inputs").datum});
  }
  return feeds;
}

/// Resolves the options for one session, trainer or model. Any warning goes to the log.
inline frontend::Options given_options(const OnwardOptions* options) {
  const OnwardOptions defaults;
  const OnwardOptions& own = options != nullptr ? *options : defaults;
  return own.resolved([&](const std::string& message) {
    own.session.logger.write(Severity::kWarning, "{}", message);
  });
}

inline RunOptions given_options(const OnwardRunOptions* options) {
  return {.terminate = options != nullptr ? options->terminate.get() : nullptr};
}

/// Sets `*result`, which is the argument `name`, to a new value.
inline OnwardStatus create(OnwardValue** result, const char* name, FunctionRef<Datum()> make) {
  return guarded([&] {
    OnwardValue*& target = given(result, name);
    target = new OnwardValue{make()};
  });
}

/// Gives each result a new value in its place in `values`, or sets none of them.
inline void hand_over(std::span<const Datum> results, OnwardValue** values) {
  std::vector<std::unique_ptr<OnwardValue>> made;
  made.reserve(results.size());
  for (const Datum& result : results)
    made.push_back(std::make_unique<OnwardValue>(OnwardValue{result}));
  for (auto& value : made) *values++ = value.release();
}

inline const OnwardPort* port_at(const std::vector<Port>& ports, size_t index) {
  return index < ports.size() ? reinterpret_cast<const OnwardPort*>(&ports[index]) : nullptr;
}

}  // namespace onward::c
