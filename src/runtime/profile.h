#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "base/shape.h"

namespace onward {

/// The time that each node took, over the runs that were given this profile.
struct Profile {
  using Clock = std::chrono::steady_clock;

  /// What did a node's work, as far as its provider says.
  struct Work {
    /// Each is a vendor's library, or a kernel of ours by the name that a profiler shows.
    std::vector<std::string> kernels = {};
    /// Why a library did not do it, where there is one for such work.
    std::string refusal = {};
    /// Whether that library should have been able to.
    bool is_unexpected = false;
  };

  struct Event {
    std::string node;
    std::string op;
    std::string provider;
    Shape shape;  ///< Of the first output.
    double flops;
    Clock::duration start;  ///< Since `origin`.
    Clock::duration duration;
    Work work = {};
  };

  Clock::time_point origin = Clock::now();
  std::vector<Event> events;
  /// The node that is running fills this in, and its event then takes it.
  Work current = {};
};

}  // namespace onward
