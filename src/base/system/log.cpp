#include "base/system/log.h"

#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "base/error.h"
#include "base/system/mutex.h"
#include "base/system/os.h"

namespace onward {
namespace {

constexpr std::array kNames = {"verbose", "info", "warning", "error", "fatal"};

void write_to_stderr(Severity severity, std::string_view id, std::string_view message) {
  std::string line = text("onward: {}: {}{}{}", kNames[static_cast<size_t>(severity)], id,
                          id.empty() ? "" : ": ", message);
  // Names from a model must not steer the terminal, or pose as further lines.
  for (char& c : line) c = static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  line += '\n';
  std::fwrite(line.data(), 1, line.size(), stderr);
}

Severity initial_severity() {
  const std::string given = os::environment("ONWARD_LOG_SEVERITY");
  if (given.empty()) return Severity::kWarning;
  if (given[0] >= '0' && given[0] <= '4' && given.size() == 1)
    return severity_numbered(given[0] - '0');
  write_to_stderr(Severity::kWarning, "",
                  text("expected ONWARD_LOG_SEVERITY to be from 0 to 4, got '{}'", given));
  return Severity::kWarning;
}

struct Log {
  std::atomic<Severity> least = initial_severity();
  Mutex mutex;
  std::shared_ptr<const LogSink> sink;
};

/// It is never destroyed, since a static destructor may log.
Log& the_log() {
  static Log* const log = new Log;
  return *log;
}

}  // namespace

Severity severity_numbered(int64_t number) {
  require(number >= 0 && number < std::ssize(kNames),
          "expected a log severity from 0 (verbose) to 4 (fatal), got {}", number);
  return static_cast<Severity>(number);
}

void set_default_severity(Severity severity) { the_log().least = severity; }

void set_log_sink(LogSink sink) {
  auto other = sink ? std::make_shared<const LogSink>(std::move(sink)) : nullptr;
  const std::lock_guard lock(the_log().mutex);
  the_log().sink.swap(other);
}

bool Logger::shows(Severity severity) const {
  return severity >= least.value_or(the_log().least.load(std::memory_order_relaxed));
}

void Logger::emit(Severity severity, std::string_view message) const {
  std::shared_ptr<const LogSink> chosen = sink;
  if (!chosen) {
    const std::lock_guard lock(the_log().mutex);
    chosen = the_log().sink;
  }
  chosen ? (*chosen)(severity, id, message) : write_to_stderr(severity, id, message);
}

}  // namespace onward
