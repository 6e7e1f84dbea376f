// Checks our declarations of MPI against a library's own header. It is built with
// CHECK_MPICH, CHECK_STANDARD or CHECK_OPEN_MPI defined.

#include "same.h"
#include "training/parallel/mpi_api.h"

#if defined(CHECK_MPICH) || defined(CHECK_STANDARD) || defined(CHECK_OPEN_MPI)
#define MPICH_SKIP_MPICXX
#define OMPI_SKIP_MPICXX
#ifdef CHECK_STANDARD
#include <mpi_abi.h>
#else
#include <mpi.h>
#endif

namespace onward::training::mpi {

using Handle = std::conditional_t<std::is_pointer_v<MPI_Comm>, void*, int>;
ONWARD_MPI_FUNCTIONS(SAME_FUNCTION)
static_assert(sizeof(Status) >= sizeof(MPI_Status) && kLongestError >= MPI_MAX_ERROR_STRING);

#if defined(CHECK_OPEN_MPI)
constexpr auto kOurs = kOpenMpi;
#undef OMPI_PREDEFINED_GLOBAL
#define OMPI_PREDEFINED_GLOBAL(type, symbol) #symbol
#elif defined(CHECK_STANDARD)
constexpr auto kOurs = kStandard;
#else
constexpr auto kOurs = kMpich;
#endif

SAME_NUMBER(kOurs.any_source, MPI_ANY_SOURCE)
SAME_NUMBER(kOurs.threads_take_turns, MPI_THREAD_SERIALIZED)

bool is_same(std::string_view ours, const char* theirs) { return ours == theirs; }
bool is_same(intptr_t ours, intptr_t theirs) { return ours == theirs; }
bool is_same(intptr_t ours, void* theirs) { return ours == reinterpret_cast<intptr_t>(theirs); }

}  // namespace onward::training::mpi

// A pointer that is made from a number cannot be compared while compiling.
int main() {
  using namespace onward::training::mpi;
  const bool is_right =
      is_same(kOurs.world, MPI_COMM_WORLD) && is_same(kOurs.self, MPI_COMM_SELF) &&
      is_same(kOurs.byte, MPI_BYTE) && is_same(kOurs.float32, MPI_FLOAT) &&
      is_same(kOurs.float64, MPI_DOUBLE) && is_same(kOurs.sum, MPI_SUM) &&
      is_same(kOurs.errors_return, MPI_ERRORS_RETURN) && is_same(kOurs.in_place, MPI_IN_PLACE);
  return is_right ? 0 : 1;
}
#endif
