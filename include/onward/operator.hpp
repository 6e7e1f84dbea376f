// Your own operators, in C++17 or later. Like operator.h, this needs no linking.
#pragma once

#include <onward/operator.h>

#include <exception>
#include <functional>
#include <mutex>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace onward {
inline namespace v1 {

template <class T>
constexpr OnwardType type_of() {
  using U = std::remove_const_t<T>;
  if constexpr (std::is_same_v<U, float>)
    return ONWARD_FLOAT32;
  else if constexpr (std::is_same_v<U, double>)
    return ONWARD_FLOAT64;
  else if constexpr (std::is_same_v<U, bool>)
    return ONWARD_BOOL;
  else {
    static_assert(std::is_integral_v<U>, "this type has no ONNX number; use the untyped form");
    constexpr OnwardType kTypes[2][4] = {
        {ONWARD_UINT8, ONWARD_UINT16, ONWARD_UINT32, ONWARD_UINT64},
        {ONWARD_INT8, ONWARD_INT16, ONWARD_INT32, ONWARD_INT64}};
    return kTypes[std::is_signed_v<U>][sizeof(U) == 8 ? 3 : sizeof(U) / 2];
  }
}

/// This is a view of a dense row-major array that someone else owns.
template <class T>
class Array {
 public:
  /// Throws std::invalid_argument unless the elements are of type T.
  explicit Array(const OnwardArray& array) : array_(array) {
    if (array.type != type_of<T>()) {
      throw std::invalid_argument("expected ONNX's element type " + std::to_string(type_of<T>()) +
                                  ", got " + std::to_string(array.type));
    }
  }

  std::vector<int64_t> shape() const { return {array_.shape, array_.shape + array_.rank}; }
  size_t size() const { return array_.size; }
  T* data() const { return static_cast<T*>(array_.data); }
  T* begin() const { return data(); }
  T* end() const { return data() + size(); }
  T& operator[](size_t i) const { return data()[i]; }

 private:
  OnwardArray array_;
};

/// A call is one run of one node. An exception that leaves the operator ends the run with its
/// message.
class Call {
 public:
  explicit Call(OnwardCall& call) : call_(&call) {}

  /// Gives the C table, for element types that C++ has no name for.
  OnwardCall& table() const { return *call_; }

  bool has_input(size_t i) const { return call_->input(call_, i) != nullptr; }

  template <class T>
  Array<const T> input(size_t i) const {
    return Array<const T>(present(call_->input(call_, i), "input " + std::to_string(i)));
  }

  /// Allocates an output.
  template <class T>
  Array<T> output(size_t i, const std::vector<int64_t>& shape) const {
    return Array<T>(present(call_->output(call_, i, shape.data(), shape.size()), "an output"));
  }

  /// T is int64_t, float, a std::vector of either, or std::string.
  template <class T>
  T attribute(const std::string& name, T fallback) const {
    const OnwardArray* found = call_->attribute(call_, name.c_str());
    if (found == nullptr) return fallback;
    if constexpr (std::is_arithmetic_v<T>) {
      if (found->size != 1) throw std::invalid_argument("expected '" + name + "' to be one number");
      return Array<const T>(*found)[0];
    } else {
      const Array<
          const std::conditional_t<std::is_same_v<T, std::string>, uint8_t, typename T::value_type>>
          items(*found);
      return T(items.begin(), items.end());
    }
  }

  /// Calls `body(begin, end)` on ranges that cover `count` items, on the session's threads.
  void parallel_for(size_t count, double cycles_per_item,
                    std::function<void(size_t, size_t)> body) const {
    struct Loop {
      std::function<void(size_t, size_t)> body;
      std::mutex mutex;
      std::exception_ptr error;
    } loop{std::move(body), {}, {}};
    const auto run = [](void* data, size_t begin, size_t end) {
      auto& shared = *static_cast<Loop*>(data);
      try {
        shared.body(begin, end);
      } catch (...) {
        const std::lock_guard<std::mutex> lock(shared.mutex);
        shared.error = std::current_exception();
      }
    };
    if (call_->parallel_for(call_, count, cycles_per_item, run, &loop) != 0)
      throw std::runtime_error("the run was stopped");
    if (loop.error) std::rethrow_exception(loop.error);
  }

  void log(OnwardSeverity severity, const std::string& message) const {
    call_->log(call_, severity, message.c_str());
  }

 private:
  static const OnwardArray& present(const OnwardArray* array, const std::string& what) {
    if (array == nullptr) throw std::invalid_argument(what + " is missing");
    return *array;
  }

  OnwardCall* call_;
};

/// The fields mean what those of OnwardOperator do.
struct Operator {
  std::string domain;
  std::string name;
  std::function<void(const Call&)> compute;
  bool keeps_shape = false;
  std::vector<OnwardType> output_types = {};

  /// The table points into this object.
  OnwardOperator table() const {
    const auto run = [](void* self, OnwardCall* call) {
      try {
        static_cast<const Operator*>(self)->compute(Call(*call));
      } catch (const std::exception& error) {
        call->fail(call, error.what());
      } catch (...) {
        call->fail(call, "it threw something that is no std::exception");
      }
    };
    return {sizeof(OnwardOperator),     domain.c_str(),      name.c_str(), output_types.data(),
            output_types.size(),        keeps_shape ? 1 : 0, run,          nullptr,
            const_cast<Operator*>(this)};
  }
};

}  // namespace v1
}  // namespace onward

/// Makes a shared library offer these onward::Operator objects. Use it once, outside any namespace.
#define ONWARD_OPERATORS(...)                                                        \
  const OnwardOperator* onward_operator_v1(size_t index) {                           \
    static const std::vector<onward::Operator> operators = {__VA_ARGS__};            \
    static thread_local OnwardOperator table;                                        \
    return index < operators.size() ? &(table = operators[index].table()) : nullptr; \
  }
