// The engine's side of a call into a user's C code.
#pragma once

#include <onward/operator.h>

#include <deque>

#include "base/system/thread_pool.h"
#include "graph/attribute.h"

namespace onward::frontend {

/// Makes a view of a tensor on the host.
OnwardArray as_array(const Tensor& tensor);

/// No exception may cross the user's code, so a call keeps the first one until that code returns.
class CCall {
 public:
  using Body = void (*)(void*, size_t, size_t);

  template <class Work>
  auto guarded(const Work& work) noexcept -> decltype(work()) {
    try {
      return work();
    } catch (...) {
      if (!error_) error_ = std::current_exception();
      return decltype(work())();
    }
  }
  /// Throws the exception that was kept, if there is one.
  void finish() const;

  // What these give lasts as long as the call.
  const OnwardArray* lend(const Tensor& tensor);
  /// Returns null if there is no attribute, or if it has no value.
  const OnwardArray* lend(const Attribute* attribute);

  /// These two implement the tables' `parallel_for` and `fail`.
  int share(Team& team, size_t count, double cycles, Body body, void* data) noexcept;
  void report(const char* message) noexcept;

 private:
  std::deque<Tensor> lent_;
  std::deque<OnwardArray> arrays_;
  std::exception_ptr error_;
};

}  // namespace onward::frontend
