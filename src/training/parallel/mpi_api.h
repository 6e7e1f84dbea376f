// The part of MPI that is used. Its libraries agree on the functions, but not on what a handle is,
// nor on the constants. tests/declarations/mpi.cpp checks all this against their headers.
#pragma once

#include <cstdint>

#include "base/system/shared_library.h"

namespace onward::training::mpi {

/// It is as large as that of any library.
struct Status {
  int64_t words[8];
};

constexpr int kLongestError = 1024;

// clang-format off
#define ONWARD_MPI_FUNCTIONS(X) \
  X(int, MPI_Initialized, int*) \
  X(int, MPI_Finalized, int*) \
  X(int, MPI_Init_thread, int*, char***, int, int*) \
  X(int, MPI_Query_thread, int*) \
  X(int, MPI_Finalize) \
  X(int, MPI_Abort, Handle, int) \
  X(int, MPI_Error_string, int, char*, int*) \
  X(int, MPI_Comm_rank, Handle, int*) \
  X(int, MPI_Comm_size, Handle, int*) \
  X(int, MPI_Comm_idup, Handle, Handle*, Handle*) \
  X(int, MPI_Comm_split, Handle, int, int, Handle*) \
  X(int, MPI_Comm_free, Handle*) \
  X(int, MPI_Comm_set_errhandler, Handle, Handle) \
  X(int, MPI_Comm_create_keyval, int (*)(Handle, int, void*, void*, void*, int*), \
    int (*)(Handle, int, void*, void*), int*, void*) \
  X(int, MPI_Comm_set_attr, Handle, int, void*) \
  X(int, MPI_Iallreduce, const void*, void*, int, Handle, Handle, Handle, Handle*) \
  X(int, MPI_Ireduce_scatter_block, const void*, void*, int, Handle, Handle, Handle, Handle*) \
  X(int, MPI_Iallgather, const void*, int, Handle, void*, int, Handle, Handle, Handle*) \
  X(int, MPI_Ibcast, void*, int, Handle, int, Handle, Handle*) \
  X(int, MPI_Isend, const void*, int, Handle, int, int, Handle, Handle*) \
  X(int, MPI_Improbe, int, int, Handle, int*, Handle*, void*) \
  X(int, MPI_Imrecv, void*, int, Handle, Handle*, Handle*) \
  X(int, MPI_Get_count, const void*, Handle, int*) \
  X(int, MPI_Test, Handle*, int*, void*)
// clang-format on

/// A handle is a communicator, a type, an operation, a request or a message.
template <class Handle>
struct Functions {
  explicit Functions(SharedLibrary& library){ONWARD_MPI_FUNCTIONS(ONWARD_BIND_FUNCTION)}

  ONWARD_MPI_FUNCTIONS(ONWARD_DECLARE_FUNCTION)
};

template <class Handle>
struct Constants {
  Handle world;
  Handle self;
  Handle byte;
  Handle float32;
  Handle float64;
  Handle sum;
  Handle errors_return;
  intptr_t in_place;
  int any_source;
  int threads_take_turns;
};

/// These also serve Intel's MPI, Cray's and MVAPICH.
constexpr Constants<int> kMpich = {0x44000000, 0x44000001, 0x4c00010d, 0x4c00040a, 0x4c00080b,
                                   0x58000003, 0x54000001, -1,         -2,         2};
/// These belong to the ABI that MPI 5 defines.
constexpr Constants<intptr_t> kStandard = {0x101, 0x102, 0x247, 0x210, 0x214,
                                           0x21,  0x143, 1,     -1,    2048};
/// Its handles are the addresses of these symbols.
constexpr Constants<const char*> kOpenMpi = {"ompi_mpi_comm_world",
                                             "ompi_mpi_comm_self",
                                             "ompi_mpi_byte",
                                             "ompi_mpi_float",
                                             "ompi_mpi_double",
                                             "ompi_mpi_op_sum",
                                             "ompi_mpi_errors_return",
                                             1,
                                             -1,
                                             2};

}  // namespace onward::training::mpi
