// Some ranks, and what they can do together with tensors on the host.
#pragma once

#include <optional>

#include "base/memory/collectives.h"

namespace onward::training {

/// An operation holds on to its tensor until it ends.
class Group : public Collectives {
 public:
  struct Incoming {
    Tensor bytes;
    Pending has_arrived;
  };

  static constexpr int kAnyone = -1;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  virtual Pending broadcast(const Tensor& tensor, int root) = 0;

  /// Messages from one rank with one tag arrive in the order in which they were sent.
  virtual Pending send(const Tensor& bytes, int to, int tag) = 0;
  /// Returns the next such message, if it has begun to arrive.
  virtual std::optional<Incoming> receive(int from, int tag) = 0;

  /// Returns the group of those who join, or null to the others. It waits for all members.
  virtual std::unique_ptr<Group> split(bool joins) = 0;
};

/// Returns a group of one rank, which needs no MPI.
std::unique_ptr<Group> lone_group();

}  // namespace onward::training
