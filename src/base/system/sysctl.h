// What macOS says of the machine. No other system includes this file.
#pragma once

#include <sys/sysctl.h>

#include <cstdint>

namespace onward::os {

/// Returns a number that the kernel publishes, or 0 if this version of macOS has no such name.
inline int64_t sysctl_number(const char* name) {
  // Some have 32 bits. Those fill the lower half, since every Mac is little-endian.
  int64_t value = 0;
  size_t size = sizeof value;
  return sysctlbyname(name, &value, &size, nullptr, 0) == 0 ? value : 0;
}

}  // namespace onward::os
