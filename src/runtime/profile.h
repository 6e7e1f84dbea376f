#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "base/shape.h"

namespace onward {

/// The time that each node took, over the runs that were given this profile.
struct Profile {
  using Clock = std::chrono::steady_clock;

  struct Event {
    std::string node;
    std::string op;
    std::string provider;
    Shape shape;  ///< Of the first output.
    double flops;
    Clock::duration start;  ///< Since `origin`.
    Clock::duration duration;
  };

  Clock::time_point origin = Clock::now();
  std::vector<Event> events;
};

}  // namespace onward
