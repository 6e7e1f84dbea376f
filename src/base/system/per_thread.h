#pragma once

namespace onward {

/// Returns this thread's object for `Use`, which is any type that tells it from others.
template <class T, class Use>
T& per_thread() {
#ifdef __MINGW32__
  // MinGW frees a thread's variables before it runs their destructors.
  thread_local T& own = *new T;
#else
  thread_local T own;
#endif
  return own;
}

}  // namespace onward
