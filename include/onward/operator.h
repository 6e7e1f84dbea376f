/* Your own operators, for Onward. Nothing here needs linking: an operator reaches the engine
 * through the table that it is handed, so one library of operators serves C, C++ and Python
 * programs.
 *
 * Each struct that starts with `struct_size` may gain fields at its end. */
#ifndef ONWARD_OPERATOR_H
#define ONWARD_OPERATOR_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef _WIN32
#define ONWARD_EXPORT __declspec(dllexport)
#else
#define ONWARD_EXPORT __attribute__((visibility("default")))
#endif

/* Element types are numbered as in ONNX's TensorProto, whose other numbers work too. In memory, a
 * type narrower than a byte takes a whole one, in its low bits. */
typedef int32_t OnwardType;
enum {
  ONWARD_UNDEFINED = 0,
  ONWARD_FLOAT32 = 1,
  ONWARD_UINT8 = 2,
  ONWARD_INT8 = 3,
  ONWARD_UINT16 = 4,
  ONWARD_INT16 = 5,
  ONWARD_INT32 = 6,
  ONWARD_INT64 = 7,
  ONWARD_STRING = 8,
  ONWARD_BOOL = 9,
  ONWARD_FLOAT16 = 10,
  ONWARD_FLOAT64 = 11,
  ONWARD_UINT32 = 12,
  ONWARD_UINT64 = 13,
  ONWARD_BFLOAT16 = 16
};

typedef int32_t OnwardSeverity;
enum {
  ONWARD_LOG_VERBOSE,
  ONWARD_LOG_INFO,
  ONWARD_LOG_WARNING,
  ONWARD_LOG_ERROR,
  ONWARD_LOG_FATAL
};

/* This is a view of a dense row-major array that someone else owns. */
typedef struct OnwardArray {
  OnwardType type;
  size_t rank;
  const int64_t* shape;
  size_t size; /* It counts elements, not bytes. */
  void* data;
} OnwardArray;

/* A call is one run of one node. All that it gives lasts until `compute` returns. */
typedef struct OnwardCall OnwardCall;
struct OnwardCall {
  size_t struct_size;
  size_t input_count;
  size_t output_count;

  /* Gives an input, which must only be read, or NULL if the node leaves it out. */
  const OnwardArray* (*input)(OnwardCall* call, size_t index);
  /* Allocates an output. NULL means that the call has failed, and `compute` should return. */
  const OnwardArray* (*output)(OnwardCall* call, size_t index, const int64_t* shape, size_t rank);
  /* Gives an attribute, or NULL if the node lacks it. Numbers are int64 or float32, of rank 0 or,
   * for a list, 1. A string is a vector of uint8, with a zero after its end. */
  const OnwardArray* (*attribute)(OnwardCall* call, const char* name);

  /* Calls `body` on ranges that cover `count` items, on the session's threads, and waits for them.
   * `body` must not use `call`. Nonzero means that the run was stopped, and `compute` should
   * return. */
  int (*parallel_for)(OnwardCall* call, size_t count, double cycles_per_item,
                      void (*body)(void* data, size_t begin, size_t end), void* data);
  void (*log)(OnwardCall* call, OnwardSeverity severity, const char* message);
  /* Ends the run with this message, once `compute` has returned. */
  void (*fail)(OnwardCall* call, const char* message);
};

typedef struct OnwardOperator {
  size_t struct_size; /* Set it to sizeof(OnwardOperator). */
  const char* domain;
  const char* name;
  /* Give a type for each output, or give none. ONWARD_UNDEFINED, like an empty list, stands for the
   * first input's type. */
  const OnwardType* output_types;
  size_t output_type_count;
  /* Set this if each output has the first input's shape. That lets the nodes after it be
   * optimized. */
  int keeps_shape;
  /* It must make every output, or fail, and must not throw. Many runs may call it at once. */
  void (*compute)(void* data, OnwardCall* call);
  /* It is called when nothing uses the operator any more, and also if registering the operator
   * fails. It may be NULL. */
  void (*release)(void* data);
  void* data;
} OnwardOperator;

/* A library of operators defines this. It gives each in turn, and then NULL. It is called again
 * each time that the library is registered. */
ONWARD_EXPORT const OnwardOperator* onward_operator_v1(size_t index);

#ifdef __cplusplus
}
#endif

#endif
