#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <thread>

#include "base/cgroup.h"
#include "base/error.h"
#include "base/os.h"
#include "base/shape.h"

namespace onward::os {
namespace {

size_t whole_pages(size_t bytes) {
  static const int64_t page = sysconf(_SC_PAGESIZE);
  return round_up(static_cast<int64_t>(bytes), page);
}

int physical_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    std::set<std::string> cores;  // Hyperthreads of one core have the same list of siblings.
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (!CPU_ISSET(cpu, &allowed)) continue;
      std::string siblings = std::to_string(cpu);
      std::ifstream(text("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >>
          siblings;
      cores.insert(siblings);
    }
    return static_cast<int>(cores.size());
  }
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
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

int usable_cores() {
  return static_cast<int>(
      std::clamp<int64_t>(physical_cores(), 1, cgroup_cpu_quota().value_or(INT_MAX)));
}

int64_t process_id() { return getpid(); }

void around_fork(void (*before)(), void (*after)()) { pthread_atfork(before, after, after); }

int64_t l2_cache_bytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) return bytes;
#endif
  return 1 << 20;
}

void after_fork(void (*callback)()) { pthread_atfork(nullptr, nullptr, callback); }

// A path with no folder would be looked for in the system's, and not where the user means.
Library::Library(const std::filesystem::path& path)
    : handle_(dlopen(std::filesystem::absolute(path.empty() ? "." : path).c_str(),
                     RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ != nullptr) return;
  const std::string reason = dlerror();
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) {
    fail(ErrorCode::kNoSuchFile, "there is no file '{}'; check the path", path.string());
  }
  fail(ErrorCode::kFail, "cannot load the library '{}': {}", path.string(), reason);
}

void* Library::find(const char* symbol) const { return dlsym(handle_, symbol); }

}  // namespace onward::os
