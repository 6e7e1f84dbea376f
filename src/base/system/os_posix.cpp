#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif
#ifdef __APPLE__
#include "base/system/sysctl.h"
#endif

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

#include "base/error.h"
#include "base/shape.h"
#include "base/system/cgroup.h"
#include "base/system/os.h"
#include "base/system/topology.h"

namespace onward::os {
namespace {

size_t whole_pages(size_t bytes) {
  static const int64_t page = sysconf(_SC_PAGESIZE);
  return round_up(static_cast<int64_t>(bytes), page);
}

int fast_cores() {
#ifdef __APPLE__
  // Level 0 has the fastest cores.
  const auto cores = static_cast<int>(sysctl_number("hw.perflevel0.physicalcpu"));
#else
  const int cores = count_fast_cores(linux_cpus(allowed_cpus()));
#endif
  return cores > 0 ? cores : static_cast<int>(std::thread::hardware_concurrency());
}

}  // namespace

void* allocate_pages(size_t bytes) {
  const size_t size = whole_pages(bytes);
  void* mapping =
      mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const size_t lead = -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  std::byte* block = static_cast<std::byte*>(mapping) + lead;
  if (lead > 0) munmap(mapping, lead);
  munmap(block + size, kHugePage - lead);
#ifdef MADV_HUGEPAGE
  madvise(block, size, MADV_HUGEPAGE);
#endif
  return block;
}

void free_pages(void* block, size_t bytes) { munmap(block, whole_pages(bytes)); }

size_t resident_bytes([[maybe_unused]] void* block, size_t bytes) {
#ifdef __linux__
  const size_t page = whole_pages(1);
  std::vector<unsigned char> flags(whole_pages(bytes) / page);
  if (mincore(block, bytes, flags.data()) == 0)
    return std::min(bytes, page * std::ranges::count_if(flags, [](int flag) { return flag & 1; }));
#endif
  return bytes;
}

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

int usable_cores() {
  return static_cast<int>(
      std::clamp<int64_t>(fast_cores(), 1, cgroup_cpu_quota().value_or(INT_MAX)));
}

std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return {};
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
#endif
  return cpus;
}

std::string machine_name() {
  std::array<char, 256> host = {};
  gethostname(host.data(), host.size() - 1);
  std::string name = host.data();
  std::ifstream("/proc/sys/kernel/random/boot_id") >> name;
  return name;
}

int64_t process_id() { return getpid(); }

std::chrono::milliseconds coarse_time() {
  timespec now{};
#ifdef CLOCK_MONOTONIC_COARSE
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
#else
  clock_gettime(CLOCK_MONOTONIC, &now);
#endif
  return std::chrono::seconds(now.tv_sec) + std::chrono::milliseconds(now.tv_nsec / 1'000'000);
}

std::string environment(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

std::vector<std::string> arguments(int count, char** given) { return {given + 1, given + count}; }

void around_fork(void (*before)(), void (*after)()) { pthread_atfork(before, after, after); }

int64_t l2_cache_bytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) return bytes;
#elif defined(__APPLE__)
  // Several cores share each of these caches.
  if (const int64_t cores = sysctl_number("hw.perflevel0.cpusperl2"); cores > 0)
    return std::max<int64_t>(sysctl_number("hw.perflevel0.l2cachesize") / cores, 1 << 20);
#endif
  return 1 << 20;
}

void after_fork(void (*callback)()) { pthread_atfork(nullptr, nullptr, callback); }

std::filesystem::path own_binary() {
  std::error_code ignored;
  const std::filesystem::path path = binary_of(reinterpret_cast<void*>(&own_binary));
  // A program's own file goes by the name that it was started with.
  return std::filesystem::canonical(path.has_parent_path() ? path : "/proc/self/exe", ignored);
}

std::filesystem::path cache_folder() {
  if (const std::string folder = environment("XDG_CACHE_HOME"); folder.starts_with('/'))
    return folder;
  const std::string home = environment("HOME");
  return home.starts_with('/') ? std::filesystem::path(home) / ".cache" : "";
}

std::filesystem::path binary_of(const void* address) {
  Dl_info info = {};
  return dladdr(address, &info) != 0 && info.dli_fname != nullptr ? info.dli_fname : "";
}

}  // namespace onward::os
