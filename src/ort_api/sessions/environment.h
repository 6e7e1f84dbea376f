// The process's one environment, which holds what its sessions share.
#pragma once

#include <mutex>
#include <set>

#include "ort_api/objects/logger.h"
#include "ort_api/objects/options.h"

namespace onward::ort {

struct OrtThreadingOptions {
  int threads = 0;
  bool flushes_subnormals = false;
};

/// Each `CreateEnv` gives the same one, until all of them have been released.
struct OrtEnv {
  /// Returns the options for one session. What they leave unset comes from the environment.
  OrtSessionOptions options_for_session(const OrtSessionOptions* given) const;

  mutable std::mutex mutex;
  Logger logger;
  OrtThreadingOptions threading;
  Entries config_entries;
  /// Holds the names under which it has registered plug-ins, which go when it does.
  std::set<std::string> plug_ins;
  mutable std::vector<const OrtEpDevice*> listed_devices;
  /// These are for callers to share. Sessions have arenas of their own.
  std::vector<std::shared_ptr<OrtAllocator>> allocators;
};

}  // namespace onward::ort
