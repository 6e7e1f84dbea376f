#pragma once

#include "base/system/os.h"

namespace onward {

/// Returns this process's one `T`. It is never destroyed, so other threads and static destructors
/// may use it to the end. The child of a fork gets a new one, since the parent's threads are gone
/// there, and one of them may have held a lock of the old one.
template <class T>
T& per_process() {
  static T* own = [] {
    os::after_fork([] { own = new T; });
    return new T;
  }();
  return *own;
}

}  // namespace onward
