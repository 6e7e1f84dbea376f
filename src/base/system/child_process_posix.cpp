#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>

#include "base/system/child_process.h"

namespace onward::os {
namespace {

using Clock = std::chrono::steady_clock;

void send(int pipe, const void* data, size_t bytes) {
  for (const char* next = static_cast<const char*>(data); bytes > 0;) {
    const ssize_t written = write(pipe, next, bytes);
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return;
    next += written;
    bytes -= written;
  }
}

/// Returns whether all the bytes came in time.
bool receive(int pipe, void* data, size_t bytes, Clock::time_point end) {
  for (char* next = static_cast<char*>(data); bytes > 0;) {
    if (Clock::now() > end) return false;
    pollfd wanted = {pipe, POLLIN, 0};
    if (poll(&wanted, 1, 100) <= 0) continue;
    const ssize_t count = read(pipe, next, bytes);
    if (count <= 0) return false;
    next += count;
    bytes -= count;
  }
  return true;
}

/// The result follows its length, since another thread's fork may keep the pipe from closing.
[[noreturn]] void answer(int pipe, FunctionRef<std::string()> work) {
  try {
    const std::string result = work();
    const uint64_t length = result.size();
    send(pipe, &length, sizeof length);
    send(pipe, result.data(), length);
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

}  // namespace

std::optional<std::string> in_child_process(FunctionRef<std::string()> work,
                                            std::chrono::milliseconds limit) {
  std::array<int, 2> ends = {};
  if (pipe(ends.data()) != 0) return work();
  const pid_t child = fork();
  if (child == 0) answer(ends[1], work);
  close(ends[1]);
  if (child < 0) {
    close(ends[0]);
    return work();
  }
  const Clock::time_point end = Clock::now() + limit;
  std::optional<std::string> result;
  if (uint64_t length = 0; receive(ends[0], &length, sizeof length, end)) {
    if (!receive(ends[0], result.emplace(length, '\0').data(), length, end)) result.reset();
  }
  close(ends[0]);
  if (!result && Clock::now() > end) kill(child, SIGKILL);
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  return result;
}

}  // namespace onward::os
