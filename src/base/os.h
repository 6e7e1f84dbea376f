// What Onward asks of the operating system, files aside.
#pragma once

#include <cstddef>

namespace onward::os {

constexpr size_t kHugePage = size_t{2} << 20;

/// Memory that starts on a huge-page boundary, and uses huge pages if the OS offers them.
/// Null if there is none.
void* allocate_pages(size_t bytes);
void free_pages(void* block, size_t bytes);

/// How many threads can usefully compute at once: the physical cores that this process may use,
/// within its cgroup's CPU quota.
int usable_cores();

/// Has `callback` called in the child after each fork.
void after_fork(void (*callback)());

}  // namespace onward::os
