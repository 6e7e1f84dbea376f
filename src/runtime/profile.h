#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "base/shape.h"

namespace onward {

/// A Profile holds the time that each node took, over the runs that were given it.
struct Profile {
  using Clock = std::chrono::steady_clock;

  /// A Work names what did a node's work, as far as its provider says.
  struct Work {
    /// Each is a vendor's library, or a kernel of ours by the name that a profiler shows.
    std::vector<std::string> kernels = {};
    /// Says why a library did not do the work, where there is a library for such work.
    std::string refusal = {};
    /// Says whether that library should have been able to.
    bool is_unexpected = false;
  };

  struct Event {
    std::string node;
    std::string op;
    std::string provider;
    Shape shape;  ///< This is the first output's shape.
    double flops;
    Clock::duration start;  ///< It is counted from `origin`.
    Clock::duration duration;
    Work work = {};
  };

  Clock::time_point origin = Clock::now();
  std::vector<Event> events;
  /// The node that is running fills this in, and its event then takes it.
  Work current = {};
};

}  // namespace onward
