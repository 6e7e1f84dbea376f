// Finding the stretches of a plan that a device can replay.

#include <set>

#include "runtime/plan.h"

namespace onward {
namespace {

/// Replaying costs about as much as two launches.
constexpr int64_t kLeastLaunches = 3;

Plan::Stretch stretch_of(std::span<const Plan::Action> actions, size_t begin, size_t end) {
  std::set<int> regions;
  for (const Plan::Action& action : actions.subspan(begin, end - begin)) {
    for (const Location& location : action.locations) regions.insert(location.region);
  }
  regions.erase(Location::kFixed);
  return {
      begin, end, {regions.begin(), regions.end()}, actions[begin].replayed_by->create_replayer()};
}

}  // namespace

std::vector<Plan::Stretch> find_stretches(std::span<const Plan::Action> actions) {
  // The host looks for bad data before the first variable is overwritten.
  const size_t commit = std::ranges::find_if(actions, &Plan::Action::overwrites) - actions.begin();
  std::vector<Plan::Stretch> stretches;
  for (size_t begin = 0, end = 0; begin < actions.size(); begin = end) {
    const Provider* provider = actions[begin].replayed_by;
    int64_t launches = 0;
    do {
      launches += actions[end++].launch ? 1 : 0;
    } while (end < actions.size() && end != commit && actions[end].replayed_by == provider);
    if (provider != nullptr && launches >= kLeastLaunches)
      stretches.push_back(stretch_of(actions, begin, end));
  }
  return stretches;
}

}  // namespace onward
