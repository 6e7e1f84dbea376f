// Onward for C++17 or later: onward.h, with ownership and exceptions. That header says what each
// call does.
#pragma once

#include <onward/onward.h>

#include <filesystem>
#include <future>
#include <map>
#include <memory>
#include <onward/operator.hpp>
#include <optional>
#include <utility>

namespace onward {
inline namespace v1 {

class Error : public std::runtime_error {
 public:
  Error(OnwardStatus status, const char* message) : std::runtime_error(message), status_(status) {}

  OnwardStatus status() const { return status_; }

 private:
  OnwardStatus status_;
};

namespace detail {

inline void check(OnwardStatus status) {
  if (status != ONWARD_OK) throw Error(status, onward_error_message());
}

inline std::string utf8(const std::filesystem::path& path) {
  const auto text = path.u8string();
  return {text.begin(), text.end()};
}

/// Owns a handle. It can be moved, but not copied.
template <class T, void (*kDestroy)(T*)>
class Owner {
 public:
  /// Gives the handle, for calls of the C API.
  T* handle() const { return handle_.get(); }

 protected:
  explicit Owner(T* handle) : handle_(handle) {}

  /// Calls `make(arguments..., &handle)`.
  template <class Make, class... Args>
  static T* made(Make make, Args... arguments) {
    T* handle = nullptr;
    check(make(arguments..., &handle));
    return handle;
  }

 private:
  struct Destroy {
    void operator()(T* handle) const { kDestroy(handle); }
  };
  std::unique_ptr<T, Destroy> handle_;
};

}  // namespace detail

inline std::string_view version() { return onward_version(); }

/// A value is a tensor, a sequence, a map, or nothing.
class Value : public detail::Owner<OnwardValue, onward_value_destroy> {
 public:
  /// Takes over the handle.
  explicit Value(OnwardValue* handle) : Owner(handle) {}

  static Value zeros(OnwardType type, const std::vector<int64_t>& shape) {
    return Value(made(onward_tensor_create, type, shape.data(), shape.size()));
  }

  /// Makes a view of `count` elements, which must outlive it.
  template <class T>
  static Value borrow(const T* data, size_t count, const std::vector<int64_t>& shape) {
    return Value(made(onward_tensor_borrow, type_of<T>(), shape.data(), shape.size(), data,
                      count * sizeof(T)));
  }

  /// Makes the same kind of view, but one that `Session::run_into` may write.
  template <class T>
  static Value wrap(T* data, size_t count, const std::vector<int64_t>& shape) {
    return Value(made(onward_tensor_wrap, type_of<T>(), shape.data(), shape.size(), data,
                      count * sizeof(T)));
  }

  static Value strings(const std::vector<std::string>& texts, const std::vector<int64_t>& shape) {
    Value tensor = zeros(ONWARD_STRING, shape);
    if (tensor.untyped().size != texts.size())
      throw Error(ONWARD_INVALID_ARGUMENT, "expected a string for each element of the shape");
    for (size_t i = 0; i < texts.size(); ++i)
      detail::check(onward_tensor_set_string(tensor.handle(), i, texts[i].data(), texts[i].size()));
    return tensor;
  }

  static Value sequence(const std::vector<Value>& items) {
    std::vector<const OnwardValue*> handles(items.size());
    for (size_t i = 0; i < items.size(); ++i) handles[i] = items[i].handle();
    return Value(made(onward_sequence_create, handles.data(), handles.size()));
  }

  static Value map(const Value& keys, const Value& values) {
    return Value(made(onward_map_create, keys.handle(), values.handle()));
  }

  OnwardKind kind() const { return onward_value_kind(handle()); }

  // The following are for a tensor. Their views last as long as it does.

  OnwardArray untyped() const {
    OnwardArray array;
    detail::check(onward_tensor_array(handle(), &array));
    return array;
  }
  template <class T>
  Array<const T> array() const& {
    return Array<const T>(untyped());
  }
  template <class T>
  Array<T> array() & {
    return Array<T>(untyped());
  }
  template <class T>
  void array() && = delete;

  std::string_view string(size_t index) const {
    const char* text = nullptr;
    size_t length = 0;
    detail::check(onward_tensor_string(handle(), index, &text, &length));
    return {text, length};
  }

  /// Gives a sequence's items, or a map's keys and values.
  std::vector<Value> items() const {
    std::vector<Value> all;
    for (size_t i = 0; i < onward_value_item_count(handle()); ++i)
      all.push_back(Value(made(onward_value_item, handle(), i)));
    return all;
  }
};

/// Adds a shared library's provider, for all later sessions.
inline void register_provider_library(const std::filesystem::path& path) {
  detail::check(onward_register_provider_library(detail::utf8(path).c_str()));
}

/// Throws, with the reason and the remedy, unless that provider works on this machine.
inline void check_provider(const std::string& name) {
  detail::check(onward_check_provider(name.c_str()));
}

class Options : public detail::Owner<OnwardOptions, onward_options_destroy> {
 public:
  Options() : Owner(made(onward_options_create)) {}

  Options& threads(int32_t count) { return set(onward_options_set_threads, count); }
  Options& memory_limit(size_t bytes) { return set(onward_options_set_memory_limit, bytes); }
  Options& optimization(OnwardOptimization level) {
    return set(onward_options_set_optimization, level);
  }
  Options& precision(OnwardType type) { return set(onward_options_set_precision, type); }
  Options& dimension(const std::string& name, int64_t size) {
    return set(onward_options_set_dimension, name.c_str(), size);
  }
  Options& initializer(const std::string& name, const Value& tensor) {
    return set(onward_options_set_initializer, name.c_str(), tensor.handle());
  }
  Options& data_folder(const std::filesystem::path& path) {
    return set(onward_options_set_data_folder, detail::utf8(path).c_str());
  }
  Options& config_entry(const std::string& key, const std::string& value) {
    return set(onward_options_set_config_entry, key.c_str(), value.c_str());
  }
  Options& profiling(bool enabled = true) {
    return set(onward_options_set_profiling, enabled ? 1 : 0);
  }

  Options& add_provider(const std::string& name,
                        const std::map<std::string, std::string>& settings = {}) {
    std::vector<const char*> keys;
    std::vector<const char*> values;
    for (const auto& [key, value] : settings) {
      keys.push_back(key.c_str());
      values.push_back(value.c_str());
    }
    return set(onward_options_add_provider, name.c_str(), keys.data(), values.data(), keys.size());
  }

  Options& strict_providers(bool strict = true) {
    return set(onward_options_set_strict_providers, strict ? 1 : 0);
  }

  Options& add_operator(Operator definition) {
    OnwardOperator table = (new Operator(std::move(definition)))->table();
    table.release = [](void* self) { delete static_cast<Operator*>(self); };
    return set(onward_options_add_operator, &table);
  }
  Options& add_operator_library(const std::filesystem::path& path) {
    return set(onward_options_add_operator_library, detail::utf8(path).c_str());
  }
  Options& add_rewrite(const std::string& pattern, const std::string& replacement) {
    return set(onward_options_add_rewrite, pattern.c_str(), replacement.c_str());
  }

 private:
  template <class Set, class... Args>
  Options& set(Set function, Args... arguments) {
    detail::check(function(handle(), arguments...));
    return *this;
  }
};

class RunOptions : public detail::Owner<OnwardRunOptions, onward_run_options_destroy> {
 public:
  RunOptions() : Owner(made(onward_run_options_create)) {}

  void terminate(bool stop = true) { onward_run_options_set_terminate(handle(), stop ? 1 : 0); }
};

/// A port is an input or an output, as the model declares it.
struct Port {
  std::string name;
  OnwardKind kind;
  OnwardType type;
  bool is_optional;
  /// An dynamic dimension is -1. There is no shape if even the rank is open.
  std::optional<std::vector<int64_t>> shape = {};
  /// A dimension that has no name has an empty string here.
  std::vector<std::string> axis_names = {};
};

namespace detail {

template <class T>
std::vector<Port> ports(const OnwardPort* (*port_at)(const T*, size_t), const T* handle) {
  std::vector<Port> all;
  while (const OnwardPort* port = port_at(handle, all.size())) {
    Port& copy = all.emplace_back(Port{onward_port_name(port), onward_port_kind(port),
                                       onward_port_type(port), onward_port_is_optional(port) != 0});
    if (onward_port_rank(port) < 0) continue;
    copy.shape.emplace(static_cast<size_t>(onward_port_rank(port)));
    for (size_t axis = 0; axis < copy.shape->size(); ++axis) {
      const char* name = onward_port_axis_name(port, axis);
      (*copy.shape)[axis] = onward_port_size(port, axis);
      copy.axis_names.emplace_back(name != nullptr ? name : "");
    }
  }
  return all;
}

/// Holds named values as the C API takes them.
struct Feeds {
  template <class Inputs>
  explicit Feeds(const Inputs& inputs) {
    for (const auto& input : inputs) {
      names.push_back(input.name.c_str());
      values.push_back(input.value.handle());
    }
  }

  std::vector<const char*> names;
  std::vector<const OnwardValue*> values;
};

/// Holds the names of the outputs that are wanted, as the C API takes them. No names stand for all.
struct Wanted {
  Wanted(const std::vector<std::string>& outputs, const OnwardSession* session)
      : count(outputs.empty() ? onward_session_output_count(session) : outputs.size()) {
    for (const std::string& name : outputs) pointers.push_back(name.c_str());
  }

  const char* const* names() const { return pointers.empty() ? nullptr : pointers.data(); }

  size_t count;
  std::vector<const char*> pointers;
};

inline const OnwardRunOptions* handle_of(const RunOptions* options) {
  return options != nullptr ? options->handle() : nullptr;
}

}  // namespace detail

class Session : public detail::Owner<OnwardSession, onward_session_destroy> {
 public:
  struct Input {
    std::string name;
    const Value& value;
  };
  struct Output {
    std::string name;
    Value& tensor;
  };

  explicit Session(const std::filesystem::path& path, const Options& options = {})
      : Owner(made(onward_session_from_file, detail::utf8(path).c_str(), options.handle())) {}
  Session(const void* data, size_t bytes, const Options& options = {})
      : Owner(made(onward_session_from_bytes, data, bytes, options.handle())) {}

  std::vector<Port> inputs() const { return detail::ports(onward_session_input, handle()); }
  std::vector<Port> outputs() const { return detail::ports(onward_session_output, handle()); }

  std::optional<std::string> metadata(const std::string& key) const {
    const char* text = onward_session_metadata(handle(), key.c_str());
    return text != nullptr ? std::optional<std::string>(text) : std::nullopt;
  }

  /// Says where each node runs, and why.
  std::vector<OnwardPlacement> placements() const {
    std::vector<OnwardPlacement> all(onward_session_placement_count(handle()));
    for (size_t i = 0; i < all.size(); ++i)
      detail::check(onward_session_placement(handle(), i, &all[i]));
    return all;
  }

  /// Gives the named outputs, or all of them.
  std::vector<Value> run(const std::vector<Input>& inputs,
                         const std::vector<std::string>& outputs = {},
                         const RunOptions* options = nullptr) const {
    const detail::Feeds feeds(inputs);
    const detail::Wanted wanted(outputs, handle());
    std::vector<OnwardValue*> handles(wanted.count);
    std::vector<Value> results;
    results.reserve(handles.size());
    detail::check(onward_session_run(handle(), detail::handle_of(options), feeds.names.data(),
                                     feeds.values.data(), inputs.size(), wanted.names(),
                                     handles.data(), handles.size()));
    for (OnwardValue* result : handles) results.emplace_back(result);
    return results;
  }

  /// Writes the named outputs into tensors of yours.
  void run_into(const std::vector<Input>& inputs, const std::vector<Output>& outputs,
                const RunOptions* options = nullptr) const {
    const detail::Feeds feeds(inputs);
    std::vector<const char*> names;
    std::vector<OnwardValue*> handles;
    for (const Output& output : outputs) {
      if (output.tensor.handle() == nullptr)
        throw Error(ONWARD_INVALID_ARGUMENT, "expected a tensor, got a value that was moved from");
      names.push_back(output.name.c_str());
      handles.push_back(output.tensor.handle());
    }
    detail::check(onward_session_run_into(handle(), detail::handle_of(options), feeds.names.data(),
                                          feeds.values.data(), inputs.size(), names.data(),
                                          handles.data(), handles.size()));
  }

  /// Starts what `run` does on another thread. The memory behind the inputs must stay unchanged
  /// until the future is ready, and destroying the future does not wait for that.
  std::future<std::vector<Value>> run_async(const std::vector<Input>& inputs,
                                            const std::vector<std::string>& outputs = {},
                                            const RunOptions* options = nullptr) const {
    const detail::Feeds feeds(inputs);
    const detail::Wanted wanted(outputs, handle());
    auto pending = std::make_unique<Pending>();
    pending->results.reserve(wanted.count);
    std::future<std::vector<Value>> future = pending->promise.get_future();
    detail::check(onward_session_run_async(handle(), detail::handle_of(options), feeds.names.data(),
                                           feeds.values.data(), inputs.size(), wanted.names(),
                                           wanted.count, Pending::finish, pending.get()));
    static_cast<void>(pending.release());  // The callback owns it now.
    return future;
  }

  /// Writes a Chrome trace of the runs so far, and stops profiling.
  void end_profiling(const std::filesystem::path& path) const {
    detail::check(onward_session_end_profiling(handle(), detail::utf8(path).c_str()));
  }

 private:
  struct Pending {
    static void finish(void* data, OnwardStatus status, OnwardValue** outputs, size_t count) {
      const std::unique_ptr<Pending> self(static_cast<Pending*>(data));
      if (status != ONWARD_OK) {
        self->promise.set_exception(std::make_exception_ptr(Error(status, onward_error_message())));
        return;
      }
      for (size_t i = 0; i < count; ++i) self->results.emplace_back(outputs[i]);
      self->promise.set_value(std::move(self->results));
    }

    std::promise<std::vector<Value>> promise;
    std::vector<Value> results;
  };
};

}  // namespace v1
}  // namespace onward
