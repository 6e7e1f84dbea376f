// Checks that what we declare of a library is what its own header does.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

/// Returns whether the two are passed alike, as is what they point to, unless one side calls that
/// void.
template <class A, class B>
constexpr bool is_alike() {
  if constexpr (std::is_pointer_v<A> && std::is_pointer_v<B>) {
    using ToA = std::remove_cv_t<std::remove_pointer_t<A>>;
    using ToB = std::remove_cv_t<std::remove_pointer_t<B>>;
    if constexpr (std::is_void_v<ToA> || std::is_void_v<ToB>) {
      return true;
    } else {
      return is_alike<ToA, ToB>();
    }
  } else if constexpr (std::is_function_v<A> || std::is_function_v<B>) {
    return std::is_function_v<A> == std::is_function_v<B>;
  } else {
    return sizeof(A) == sizeof(B) && std::is_pointer_v<A> == std::is_pointer_v<B> &&
           std::is_floating_point_v<A> == std::is_floating_point_v<B>;
  }
}

template <class Ours, class Theirs>
constexpr bool kIsSameFunction = false;
template <class R, class... As, class S, class... Bs>
requires(sizeof...(As) ==
         sizeof...(Bs)) constexpr bool kIsSameFunction<R (*)(As...), S (*)(Bs...)> =
    is_alike<R, S>() && (is_alike<As, Bs>() && ...);

static_assert(kIsSameFunction<int (*)(void*, long*), unsigned (*)(char*, unsigned long*)>);
static_assert(!kIsSameFunction<int (*)(int*), int (*)(long long*)>);
static_assert(!kIsSameFunction<int (*)(int), int (*)(int, int)>);

#define EXPANDED(name) #name
// A name that a header redefines, as with _v2, would bind an outdated function.
#define SAME_FUNCTION(Result, name, ...)                                      \
  static_assert(kIsSameFunction<Result (*)(__VA_ARGS__), decltype(&::name)>); \
  static_assert(std::string_view(#name) == EXPANDED(name));
#define SAME_NUMBER(ours, theirs) \
  static_assert(static_cast<int64_t>(ours) == static_cast<int64_t>(theirs));
#define SAME_FIELD(Ours, ours, Theirs, theirs) \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs));
