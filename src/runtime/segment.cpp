#include "runtime/segment.h"

#include <algorithm>
#include <numeric>

#include "base/system/per_thread.h"
#include "runtime/plan.h"

namespace onward {
namespace {

/// Text workloads have a shape for each batch size and length. A plan takes tens of microseconds to
/// make and tens of kilobytes to keep, so a miss costs little and a long list would gain little.
constexpr size_t kMaxPlans = 32;

}  // namespace

Segment::Segment(InstructionList instructions, std::vector<bool> keyed)
    : list_(std::move(instructions)),
      keyed_(std::move(keyed)),
      roots_(list_.slots.size()),
      last_uses_(list_.slots.size(), -1) {
  std::iota(roots_.begin(), roots_.end(), 0);
  for (int i = 0; i < std::ssize(list_.instructions); ++i) {
    const Instruction& instruction = list_.instructions[i];
    if (instruction.role == Instruction::Role::kView)
      roots_[instruction.outputs[0]] = roots_[instruction.inputs[0]];
    if (!instruction.run_reads()) continue;
    for (const auto* slots : {&instruction.inputs, &instruction.outputs}) {
      for (const int slot : *slots) {
        if (slot != Slot::kNone) last_uses_[roots_[slot]] = i;
      }
    }
  }
  for (const int slot : list_.outputs) {
    last_uses_[roots_[slot]] = static_cast<int>(list_.instructions.size());
    int& replaces = list_.slots[roots_[slot]].replaces;
    replaces = std::max(replaces, list_.slots[slot].replaces);
  }
}

std::shared_ptr<const Plan> Segment::plan_for(std::span<const Datum* const> inputs, Run& run,
                                              const std::vector<bool>& expendable) const {
  // The string is reused, so that finding a plan allocates nothing.
  auto& key = per_thread<std::string, Segment>();
  key.clear();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& tensor = inputs[i]->tensor();
    key.push_back(static_cast<char>(tensor.rank()));
    key.append(reinterpret_cast<const char*>(tensor.shape().data()),
               tensor.rank() * sizeof(int64_t));
    if (keyed_[i]) key.append(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
  }
  key.append(expendable.begin(), expendable.end());
  {
    const std::lock_guard lock(mutex_);
    const auto it =
        std::ranges::find_if(plans_, [&](const auto& entry) { return entry.first == key; });
    if (it != plans_.end()) {
      plans_.splice(plans_.begin(), plans_, it);
      return it->second;
    }
  }
  std::string own_key = key;
  auto plan = std::make_shared<const Plan>(make_plan(*this, inputs, run, expendable));
  decltype(plans_) evicted;  // This is destroyed after the lock is released.
  const std::lock_guard lock(mutex_);
  plans_.emplace_front(std::move(own_key), plan);
  if (plans_.size() > kMaxPlans) evicted.splice(evicted.end(), plans_, std::prev(plans_.end()));
  return plan;
}

}  // namespace onward
