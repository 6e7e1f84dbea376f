// MPI, whichever library this machine has.
#pragma once

#include "base/function_ref.h"
#include "training/parallel/group.h"

namespace onward::training {

/// One thread at a time calls it. One of its own keeps operations going in between.
class Mpi {
 public:
  /// Initializes it, unless the program has, and then finalizes it as the process exits. Null if
  /// this is a process by itself, and there is no MPI. For one call in a process.
  static Mpi* start();

  virtual ~Mpi() = default;

  /// The file that it was loaded from.
  virtual std::string path() const = 0;
  /// All ranks, apart from the program's own traffic. `wait` is for the others to come.
  virtual std::unique_ptr<Group> join(FunctionRef<void(const Pending&)> wait) = 0;
  /// Has `last_words` called as MPI is finalized, whoever does that.
  virtual void before_finalizing(std::function<void()> last_words) = 0;
  /// Ends all ranks.
  virtual void abort() = 0;
};

}  // namespace onward::training
