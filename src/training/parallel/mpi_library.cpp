#include "training/parallel/mpi_library.h"

#include <cstdlib>

#include "base/error.h"

namespace onward::training {
namespace {

constexpr const char* kOpenMpiRanks = "OMPI_COMM_WORLD_SIZE";
constexpr const char* kOpenMpiFile = "libmpi.so.40";

}  // namespace

// Within Slurm, mpiexec starts its own helpers as tasks, so its word comes first.
int launched_ranks() {
  for (const char* variable : {kOpenMpiRanks, "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const std::string count = os::environment(variable); !count.empty())
      return std::atoi(count.c_str());
  }
  return 0;
}

std::optional<SharedLibrary> find_mpi() {
  if (SharedLibrary::program().has("MPI_Init")) return SharedLibrary::program();
  std::vector<std::string> files = {"libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12",
                                    "libmpi_abi.so.1"};
  files.insert(os::environment(kOpenMpiRanks).empty() ? files.end() : files.begin(), kOpenMpiFile);
  for (const std::string& file : files) {
    if (auto loaded = SharedLibrary::loaded(file)) return loaded;
  }
  std::optional<Unavailable> first;
  for (const std::string& file : files) {
    try {
      // MPI's wheels put the library in the environment's own "lib".
      return SharedLibrary::search({.file = file, .in_packages = {"../.."}});
    } catch (const Unavailable& missing) {
      if (!first) first = missing;
    }
  }
  if (launched_ranks() <= 1) return std::nullopt;
  fail(ErrorCode::kFail,
       "this is one of {} ranks, but there is no MPI: {}; install the extra 'mpi' with: pip "
       "install \"mpich>=4.3\", or name your own one's folder in ONWARD_LIBRARY_PATH",
       launched_ranks(), first.value().reason);
}

}  // namespace onward::training
