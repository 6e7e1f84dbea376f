// A rank's gradients, on their way to being summed with the others'.
#pragma once

#include "training/parallel/job.h"
#include "training/parallel/layout.h"

namespace onward::training {

class Buckets {
 public:
  /// All ranks make theirs together. They lie on the first provider's device if that has a way to
  /// the others', and otherwise on the host.
  Buckets(const Layout& layout, Job& job, const Recipe& recipe);

  const std::shared_ptr<Device>& device() const { return device_; }
  /// Returns a parameter's part of its bucket. This rank must hold it.
  Tensor view(size_t parameter) const;
  /// Returns this rank's slice of each of its buckets.
  std::vector<Tensor> own_slices() const;
  void clear();

  /// Before a backward pass. In the last of a step, a bucket is summed as soon as it is filled.
  void expect_pass(bool is_last);
  /// Copies into a parameter's place, from its element `first` on, in the order of the run's work.
  void put(size_t parameter, int64_t first, const Call& call, size_t bytes);
  /// Sums the buckets that are left, and waits. With sharding, a rank gets the sums in its slices
  /// alone.
  void finish_sums();
  /// Sends this rank's slices to the others. `take` hears of each parameter once it is whole.
  void share_slices(FunctionRef<void(size_t)> take);

 private:
  struct Own {
    const Bucket* bucket;
    Tensor storage = {};
    Collectives* collectives = nullptr;
    size_t missing = 0;
    Pending sum = {};
  };

  bool connect_devices(const Recipe& recipe);
  void start_sum();

  const Layout& layout_;
  Job& job_;
  bool is_sharded_;
  std::shared_ptr<Device> device_ = host_device();
  std::map<std::vector<int>, std::shared_ptr<Collectives>> connections_;
  std::vector<Own> own_;
  /// Maps each of the layout's buckets that is this rank's to its position among those.
  std::map<size_t, size_t> positions_;
  /// All ranks start the sums in order. This is the next, while the last pass goes on.
  std::optional<size_t> next_;
};

}  // namespace onward::training
