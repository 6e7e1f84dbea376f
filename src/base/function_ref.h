#pragma once

#include <type_traits>
#include <utility>

namespace onward {

template <class Signature>
class FunctionRef;

/// A FunctionRef is a reference to a callable, for parameters. Unlike std::function it never
/// allocates.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class F>
  requires std::is_invocable_r_v<Result, const F&, Args...> FunctionRef(const F& callable)
      : callable_(&callable), call_([](const void* target, Args... arguments) -> Result {
          return (*static_cast<const F*>(target))(std::forward<Args>(arguments)...);
        }) {}

  Result operator()(Args... arguments) const {
    return call_(callable_, std::forward<Args>(arguments)...);
  }

 private:
  const void* callable_;
  Result (*call_)(const void*, Args...);
};

}  // namespace onward
