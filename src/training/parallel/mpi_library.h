// Finding the MPI that suits the launcher.
#pragma once

#include "base/system/shared_library.h"

namespace onward::training {

/// Returns how many ranks a launcher such as mpiexec or srun says that it started; 0 if none did.
int launched_ranks();

/// Returns the MPI that the process has loaded already, or else one of the launcher's kind. If
/// there is none, that is an error only for one of several ranks.
std::optional<SharedLibrary> find_mpi();

}  // namespace onward::training
