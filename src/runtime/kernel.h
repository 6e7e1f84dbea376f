// How a provider computes a node.
//
// Work is done as early as it can be: once for a node (`Provider::kernel`), once for each set of
// input shapes (`Kernel::prepare`), and only the arithmetic itself in each run (the `Launch`).
#pragma once

#include <algorithm>
#include <functional>
#include <span>

#include "base/system/thread_pool.h"
#include "graph/inference.h"

namespace onward {

class Run;

/// A Setup is what a kernel is prepared from. The operator's shape function has accepted these
/// inputs, and at least one output has elements. It is gone by the time of the launch.
class Setup {
 public:
  Setup(const Inference& inference, int threads)
      : node(inference.node), inference_(inference), threads_(threads) {}

  const Node& node;

  size_t input_count() const { return inference_.input_count(); }
  bool has(size_t i) const { return inference_.has(i); }
  DType dtype(size_t i = 0) const { return inference_.dtype(i); }
  Shape shape(size_t i = 0) const { return inference_.in(i).static_shape().value(); }
  int64_t rank(size_t i = 0) const { return inference_.rank(i); }
  int64_t size(size_t i = 0) const { return inference_.size(i).value(); }
  /// Returns the contents of an input that the operator's signature marks with `#`.
  const Tensor& contents(size_t i) const { return inference_.in(i).constant.value(); }
  /// Returns those contents as integers, or an empty list if the input is absent.
  Ints ints(size_t i) const { return has(i) ? contents(i).to_ints() : Ints(); }

  size_t output_count() const { return inference_.output_count(); }
  DType out_dtype(size_t i = 0) const { return inference_.out(i).type.dtype; }
  Shape out_shape(size_t i = 0) const { return inference_.out(i).static_shape().value(); }
  int64_t out_size(size_t i = 0) const { return product(out_shape(i)); }

  /// Returns the size of the launch's Team.
  int threads() const { return threads_; }

  /// Says that an output may be given the very bytes of input `i`, should they be equally large.
  void allow_in_place(size_t i, size_t output = 0) { in_place_.emplace_back(i, output); }
  bool allows_in_place(size_t i, size_t output) const {
    return std::ranges::count(in_place_, std::pair(i, output)) > 0;
  }
  /// Says that output 0 starts with the bytes of input 0, and so may be that input, extended.
  void allow_append() { appends_ = true; }
  bool allows_append() const { return appends_; }
  /// Says that in a variable it writes only parts that hold nothing yet, so that a run which fails
  /// afterwards has spoiled nothing.
  void write_only_spare_parts() { writes_only_spare_parts_ = true; }
  bool writes_only_spare_parts() const { return writes_only_spare_parts_; }
  /// Says that the launch does work on the host too, so that a device cannot replay it.
  void involve_host() { involves_host_ = true; }
  bool involves_host() const { return involves_host_; }

  /// Asks for memory that lasts for one launch. Returns its offset, for `Call::scratch`.
  size_t reserve(size_t bytes) {
    const size_t offset = scratch_bytes_;
    scratch_bytes_ += round_up(static_cast<int64_t>(bytes), Device::kAlignment);
    return offset;
  }
  size_t scratch_bytes() const { return scratch_bytes_; }

 private:
  const Inference& inference_;
  int threads_;
  std::vector<std::pair<size_t, size_t>> in_place_;
  bool appends_ = false;
  bool writes_only_spare_parts_ = false;
  bool involves_host_ = false;
  size_t scratch_bytes_ = 0;
};

/// A Location is where a plan puts a tensor: at a fixed address, or at an offset into one of a
/// run's regions.
struct Location {
  static constexpr int kFixed = -1;

  int region = kFixed;
  Address address = {};
};

/// A Call gives a kernel the memory of one launch.
class Call {
 public:
  /// `locations` lists the inputs, the scratch memory and then the outputs.
  Call(std::span<const Location> locations, size_t input_count, const Address* regions, Run& run,
       Team& team)
      : locations_(locations),
        input_count_(input_count),
        regions_(regions),
        run_(run),
        team_(team) {}

  /// An absent input has a null handle.
  Address input(size_t i) const { return i < input_count_ ? resolve(i) : Address(); }
  Address output(size_t i = 0) const { return resolve(input_count_ + 1 + i); }
  Address scratch_address() const { return resolve(input_count_); }

  Run& run() const { return run_; }
  Team& team() const { return team_; }

  // These are for kernels on the host.

  template <class T = std::byte>
  const T* in(size_t i) const {
    return reinterpret_cast<const T*>(input(i).pointer());
  }
  template <class T = std::byte>
  T* out(size_t i = 0) const {
    return reinterpret_cast<T*>(output(i).pointer());
  }
  template <class T = std::byte>
  T* scratch(size_t offset) const {
    return reinterpret_cast<T*>(scratch_address().pointer() + offset);
  }

 private:
  Address resolve(size_t i) const {
    const auto& [region, address] = locations_[i];
    if (region == Location::kFixed) return address;
    return {regions_[region].handle, regions_[region].offset + address.offset};
  }

  std::span<const Location> locations_;
  size_t input_count_;
  const Address* regions_;
  Run& run_;
  Team& team_;
};

/// Called by many runs at once, so it keeps no state.
using Launch = std::function<void(const Call&)>;

/// A DynamicCall holds the arguments of a kernel for an operator marked kDynamic. They are all on
/// the host, except for those of control flow.
struct DynamicCall {
  const Node& node;
  /// An absent input is null.
  std::span<const Datum* const> inputs;
  Run& run;

  bool has(size_t i) const { return i < inputs.size() && inputs[i] != nullptr; }
  const Tensor& tensor(size_t i) const { return inputs[i]->tensor(); }
  /// Allocates an uninitialised tensor from the session's arena.
  Tensor allocate(DType dtype, Shape shape) const;
};

/// A Kernel has exactly one of its two functions.
struct Kernel {
  std::function<Launch(Setup&)> prepare = {};
  /// Returns the outputs, which may share storage with the inputs.
  std::function<std::vector<Datum>(const DynamicCall&)> run_dynamic = {};
};

}  // namespace onward
