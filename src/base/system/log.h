// Messages for whoever runs the program. They go to standard error, unless a sink is set.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/format.h"

namespace onward {

/// Severities are numbered as in onnxruntime.
enum class Severity : uint8_t { kVerbose, kInfo, kWarning, kError, kFatal };

/// Throws unless `number` names one.
Severity severity_numbered(int64_t number);

/// Sets the least severity that is shown where a Logger names none. It starts as
/// ONWARD_LOG_SEVERITY, or kWarning.
void set_default_severity(Severity severity);

/// A sink receives messages, from any thread. An empty one stands for standard error.
using LogSink = std::function<void(Severity, std::string_view id, std::string_view message)>;
void set_log_sink(LogSink sink);

struct Logger {
  std::optional<Severity> least = {};
  /// Says whose messages they are.
  std::string id = {};
  /// If this is set, it receives the messages in place of the process's sink.
  std::shared_ptr<const LogSink> sink = {};

  bool shows(Severity severity) const;

  template <class... Args>
  void write(Severity severity, FormatString<const Args&...> pattern,
             const Args&... arguments) const {
    if (shows(severity)) emit(severity, text(pattern, arguments...));
  }

 private:
  void emit(Severity severity, std::string_view message) const;
};

}  // namespace onward
