// MPI, whichever library this machine has.
#pragma once

#include "base/function_ref.h"
#include "training/parallel/group.h"

namespace onward::training {

/// One thread at a time calls it. One of its own keeps operations going in between.
class Mpi {
 public:
  /// Initializes MPI, unless the program has, and then finalizes it as the process exits. Returns
  /// null if this is a process by itself, and there is no MPI. A process calls this once.
  static Mpi* start();

  virtual ~Mpi() = default;

  /// Returns the file that MPI was loaded from.
  virtual std::string path() const = 0;
  /// Returns a group of all ranks, whose messages stay apart from the program's own. `wait` waits
  /// for the others to come.
  virtual std::unique_ptr<Group> join(FunctionRef<void(const Pending&)> wait) = 0;
  /// Has `last_words` called as MPI is finalized, whoever does that.
  virtual void before_finalizing(std::function<void()> last_words) = 0;
  /// Ends all ranks.
  virtual void abort() = 0;
};

}  // namespace onward::training
