// What several processes do together to a vector that each has its own copy of.
#pragma once

#include "base/memory/tensor.h"

namespace onward {

/// Says whether an operation has ended. Throws if it has failed.
using Pending = std::function<bool()>;

/// All members of a group start the same operations, in the same order. Each works in place, and
/// returns at once. A member's *slice* is its equal share of the vector, in order of rank.
class Collectives {
 public:
  virtual ~Collectives() = default;

  /// Each member gets the sum. This and `reduce_scatter` take float32 or float64.
  virtual Pending all_reduce(const Tensor& vector) = 0;
  /// Each member gets the sum in its own slice. The other slices are left undefined.
  virtual Pending reduce_scatter(const Tensor& vector) = 0;
  /// Each member gives its own slice, and gets the others.
  virtual Pending all_gather(const Tensor& vector) = 0;

  /// Drops the operations that wait for a member who will never come, and that would hold up the
  /// device's other work. The group is of no use afterwards.
  virtual void abort() noexcept {}
};

/// An Interconnect lets a device reach the devices of other processes directly.
class Interconnect {
 public:
  virtual ~Interconnect() = default;

  /// Each member calls this first. It throws if there is no such way on this machine.
  virtual void open() = 0;
  /// A fresh name for a group. One member makes it, and is where the others then meet.
  virtual std::string make_key() = 0;
  /// Joins a group whose collectives work on vectors on the device. Waits until all members have
  /// come with the same key.
  virtual std::unique_ptr<Collectives> connect(const std::string& key, int rank, int size) = 0;
};

}  // namespace onward
