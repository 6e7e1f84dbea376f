// What Onward asks of the operating system, files aside.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace onward::os {

constexpr size_t kHugePage = size_t{2} << 20;

/// Allocates memory that starts on a huge-page boundary, and uses huge pages if the OS offers them.
/// Returns null if there is none.
void* allocate_pages(size_t bytes);
void free_pages(void* block, size_t bytes);
/// Returns how much of such a block the OS counts as used. Linux counts a page once it is written.
size_t resident_bytes(void* block, size_t bytes);
/// Gives the OS back the pages that the C library keeps for later small allocations.
void trim_heap();

/// Returns how many threads can usefully compute at once: the physical cores that this process may
/// use, less any efficiency cores, within its cgroup's CPU quota.
int usable_cores();

/// Returns the numbers of the CPUs that this process may run on, or none if the OS does not say.
std::vector<int> allowed_cpus();
/// Returns a name that is the same for all processes that share this machine's cores, in whatever
/// container.
std::string machine_name();

/// Returns the size of one core's L2 cache, or a common size if the OS does not say.
int64_t l2_cache_bytes();

/// Has `callback` called in the child after each fork.
void after_fork(void (*callback)());
/// Has `before` called before each fork, and `after` after it, in both processes.
void around_fork(void (*before)(), void (*after)());
int64_t process_id();

/// Returns the time since some fixed moment. It may lag by a scheduler's tick, and is several times
/// quicker to read than `steady_clock`.
std::chrono::milliseconds coarse_time();

/// Returns a variable's present value in UTF-8, or an empty string if it is not set.
std::string environment(const char* variable);
/// Returns the arguments of `main` in UTF-8, without the program's name.
std::vector<std::string> arguments(int count, char** given);

#ifdef _WIN32
constexpr bool kIsWindows = true;
#else
constexpr bool kIsWindows = false;
#endif

/// Returns the program or shared library that holds this address.
std::filesystem::path binary_of(const void* address);
/// Returns the file that holds Onward's code.
std::filesystem::path own_binary();
/// Returns the folder where the user's programs keep what they can make again, or an empty path.
std::filesystem::path cache_folder();

}  // namespace onward::os
