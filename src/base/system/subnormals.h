// Whether a thread's arithmetic treats subnormal floats as zero, which many CPUs do far faster.
#pragma once

namespace onward {

/// Returns whether the calling thread flushes subnormal operands and results to zero.
bool flushes_subnormals();

/// Sets that mode for the calling thread, until the scope ends.
class SubnormalScope {
 public:
  explicit SubnormalScope(bool flushes);
  SubnormalScope(const SubnormalScope&) = delete;
  SubnormalScope& operator=(const SubnormalScope&) = delete;
  ~SubnormalScope();

 private:
  unsigned outer_;
};

}  // namespace onward
