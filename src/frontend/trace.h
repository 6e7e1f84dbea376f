// Profiles in Chrome's trace format, which Perfetto and chrome://tracing show.
#pragma once

#include <filesystem>

#include "base/system/os.h"
#include "runtime/profile.h"

namespace onward::frontend {

/// The process that a trace shows some events under. A job of several ranks has one for each.
struct TraceProcess {
  int64_t id = os::process_id();
  /// If this is empty, viewers show the id.
  std::string name = {};
  /// This is added to each event's start, to put several processes on one timeline.
  double shift_us = 0;
};

/// Returns each event as the text of a JSON object, so that ranks can exchange them.
std::vector<std::string> trace_events(const Profile& profile, const TraceProcess& process = {});

/// Writes the file whole or not at all.
void write_trace(const std::vector<std::string>& events, const std::filesystem::path& path);

/// Appends the local time and ".json" to a prefix, as onnxruntime does to name a trace.
std::filesystem::path stamped_trace_path(std::filesystem::path prefix);

}  // namespace onward::frontend
