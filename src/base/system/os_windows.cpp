#include "base/system/win32.h"
// That must come first.
#include <shellapi.h>

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "base/system/os.h"
#include "base/system/path.h"
#include "base/system/topology.h"

namespace onward::os {
namespace {

namespace fs = std::filesystem;

/// `ask(buffer, size)` gives the length, or at least `size` if that is too short.
template <class Ask>
std::wstring text_from(const Ask& ask) {
  for (std::wstring buffer(MAX_PATH, 0);; buffer.resize(2 * buffer.size())) {
    const DWORD length = ask(buffer.data(), static_cast<DWORD>(buffer.size()));
    if (length < buffer.size()) return buffer.substr(0, length);
  }
}

/// Describes the processors of this thread's group, which has at most 64.
std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> processor_facts() {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> facts;
  facts.resize(bytes / sizeof facts[0]);
  if (GetLogicalProcessorInformation(facts.data(), &bytes) == 0) facts.clear();
  return facts;
}

DWORD_PTR affinity() {
  DWORD_PTR own = 0;
  DWORD_PTR all = 0;
  return GetProcessAffinityMask(GetCurrentProcess(), &own, &all) != 0 && own != 0 ? own
                                                                                  : ~DWORD_PTR{0};
}

}  // namespace

std::string narrow(std::wstring_view wide) {
  const auto convert = [&](char* target, int bytes) {
    return WideCharToMultiByte(CP_UTF8, 0, wide.data(), static_cast<int>(wide.size()), target,
                               bytes, nullptr, nullptr);
  };
  std::string result(convert(nullptr, 0), 0);
  convert(result.data(), static_cast<int>(result.size()));
  return result;
}

std::string describe(DWORD error) {
  std::array<wchar_t, 512> words = {};
  FormatMessageW(
      FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK,
      nullptr, error, 0, words.data(), words.size(), nullptr);
  std::string message = narrow(words.data());
  message.erase(message.find_last_not_of(" .\r\n") + 1);
  return message.empty() ? text("error {:#x}", error) : message;
}

std::wstring long_path(const fs::path& path) {
  std::wstring full = text_from([&](wchar_t* buffer, DWORD size) {
    return GetFullPathNameW(path.c_str(), size, buffer, nullptr);
  });
  if (full.size() < MAX_PATH - 12 || full.starts_with(LR"(\\?\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

fs::path system_folder() {
  return text_from([](wchar_t* buffer, DWORD size) { return GetSystemDirectoryW(buffer, size); });
}

// Large pages need a privilege that users lack, so these are ordinary ones.
void* allocate_pages(size_t bytes) {
  return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void free_pages(void* block, size_t) { VirtualFree(block, 0, MEM_RELEASE); }

size_t resident_bytes(void*, size_t bytes) { return bytes; }

void trim_heap() { HeapCompact(GetProcessHeap(), 0); }

int usable_cores() {
  DWORD bytes = 0;
  GetLogicalProcessorInformationEx(RelationProcessorCore, nullptr, &bytes);
  std::vector<std::byte> records(bytes);
  const auto at = [&](size_t offset) {
    return reinterpret_cast<SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX*>(records.data() + offset);
  };
  GROUP_AFFINITY own = {};
  if (GetLogicalProcessorInformationEx(RelationProcessorCore, at(0), &bytes) == 0 ||
      GetThreadGroupAffinity(GetCurrentThread(), &own) == 0)
    return 1;
  // Efficiency cores are of class 0, as are all cores of a CPU that has one kind.
  std::vector<LogicalCpu> cpus;
  for (size_t offset = 0; offset < bytes; offset += at(offset)->Size) {
    const PROCESSOR_RELATIONSHIP& core = at(offset)->Processor;
    // Older headers have no name for the class, which is the byte after the flags.
    const BYTE efficiency_class = reinterpret_cast<const BYTE*>(&core)[1];
    if (core.GroupMask[0].Group == own.Group && (core.GroupMask[0].Mask & affinity()) != 0)
      cpus.push_back({std::to_string(offset), efficiency_class == 0});
  }
  return std::max(1, count_fast_cores(cpus));
}

std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
  for (DWORD_PTR rest = affinity(); rest != 0; rest &= rest - 1)
    cpus.push_back(std::countr_zero(rest));
  return cpus;
}

std::string machine_name() { return environment("COMPUTERNAME"); }

int64_t l2_cache_bytes() {
  for (const auto& fact : processor_facts()) {
    if (fact.Relationship == RelationCache && fact.Cache.Level == 2 && fact.Cache.Size > 0)
      return fact.Cache.Size;
  }
  return 1 << 20;
}

// Windows has no fork.
void after_fork(void (*)()) {}
void around_fork(void (*)(), void (*)()) {}

int64_t process_id() { return GetCurrentProcessId(); }

std::chrono::milliseconds coarse_time() { return std::chrono::milliseconds(GetTickCount64()); }

// Each C runtime in a process has its own copy of the environment, which may be stale.
std::string environment(const char* variable) {
  return narrow(text_from([name = fs::path(variable)](wchar_t* buffer, DWORD size) {
    return GetEnvironmentVariableW(name.c_str(), buffer, size);
  }));
}

std::vector<std::string> arguments(int, char**) {
  int count = 0;
  wchar_t** given = CommandLineToArgvW(GetCommandLineW(), &count);
  std::vector<std::string> all;
  for (int i = 1; i < count; ++i) all.push_back(narrow(given[i]));
  LocalFree(given);
  return all;
}

fs::path own_binary() { return binary_of(reinterpret_cast<void*>(&own_binary)); }

fs::path cache_folder() { return utf8_path(environment("LOCALAPPDATA")); }

fs::path binary_of(const void* address) {
  HMODULE module = nullptr;
  const DWORD flags =
      GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
  if (GetModuleHandleExW(flags, static_cast<const wchar_t*>(address), &module) == 0) return {};
  return text_from(
      [&](wchar_t* buffer, DWORD size) { return GetModuleFileNameW(module, buffer, size); });
}

}  // namespace onward::os
