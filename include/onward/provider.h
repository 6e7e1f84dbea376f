/* Your own provider, for Onward: a shared library that defines `onward_provider`. Nothing here
 * needs linking, since a provider reaches the engine through the table that it is handed.
 *
 * Each struct that has a `struct_size` may gain fields at its end. None of these functions may
 * throw, and many threads may call them at once. */
#ifndef ONWARD_PROVIDER_H
#define ONWARD_PROVIDER_H

#include <onward/operator.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Later releases of Onward keep loading providers of this version. */
#define ONWARD_PROVIDER_VERSION 1

/* A provider reaches the engine through this table, for the length of one call. */
typedef struct OnwardHost OnwardHost;
struct OnwardHost {
  size_t struct_size;
  /* Makes the call an error with this message, once it has returned. Name the cause and the remedy.
   */
  void (*fail)(OnwardHost* host, const char* message);
  void (*log)(OnwardHost* host, OnwardSeverity severity, const char* message);
  /* Gives host memory that is aligned to 64 bytes, and lasts until the call returns. NULL means
   * that the call has failed. */
  void* (*allocate)(OnwardHost* host, size_t bytes);
  /* This works as OnwardCall's does. Outside `launch` it uses the calling thread alone. */
  int (*parallel_for)(OnwardHost* host, size_t count, double cycles_per_item,
                      void (*body)(void* data, size_t begin, size_t end), void* data);
};

/* An operand says what is known of a tensor, which is dense and row-major. */
typedef struct OnwardOperand {
  OnwardType type;      /* It is ONWARD_UNDEFINED for an input that the node leaves out. */
  int64_t rank;         /* It is -1 if unknown. */
  const int64_t* shape; /* Each unknown size is -1. */
  /* The contents are on the host, and need not be aligned. They are given for a constant in
   * `claims`, and in `prepare` for an input that decides a shape, such as Reshape's second.
   * Otherwise this is NULL. */
  const void* contents;
} OnwardOperand;

/* A node lasts until the call returns. Older nodes have been upgraded, and attributes that were
 * left out have their defaults. */
typedef struct OnwardNode OnwardNode;
struct OnwardNode {
  size_t struct_size;
  const char* domain; /* It is empty for ONNX's own operators. */
  const char* op;
  int32_t opset; /* This is the first opset in which the operator means what it does here. */
  size_t input_count;
  const OnwardOperand* inputs;
  size_t output_count;
  const OnwardOperand* outputs;
  /* This works as OnwardCall's does. */
  const OnwardArray* (*attribute)(const OnwardNode* node, const char* name);
};

/* This is a place in a provider's memory. If the provider has no memory of its own, `buffer` is a
 * pointer. */
typedef struct OnwardPlace {
  void* buffer;
  size_t offset; /* It counts bytes. */
} OnwardPlace;

/* These say what a provider cannot support. The runtime adapts by itself. */
enum {
  ONWARD_NO_MEMORY_PATTERN = 1,     /* Each tensor then has a buffer to itself, at offset 0. */
  ONWARD_NO_PARALLEL_EXECUTION = 2, /* A run then launches one node at a time. */
  ONWARD_NO_CONCURRENT_RUNS = 4     /* An instance then has one run at a time. */
};

typedef struct OnwardProvider {
  /* These two come first in every version. */
  uint32_t version; /* Set it to ONWARD_PROVIDER_VERSION. */
  const char* name; /* Users write it, as in "MyExecutionProvider". */

  size_t struct_size; /* Set it to sizeof(OnwardProvider). */
  uint32_t limits;    /* Combine any of ONWARD_NO_*. */

  /* Describes each device in turn, and then gives NULL. If there is none, it fails with the reason.
   */
  const char* (*device)(OnwardHost* host, size_t index);

  /* Makes an instance for a user's options. The functions below get it as `self`. */
  void* (*create)(OnwardHost* host, const char* const* keys, const char* const* values,
                  size_t count);
  void (*destroy)(void* self);

  /* Gives nonzero if the provider can run the node. It is offered each node whose operands are all
   * tensors other than strings, and whose shapes follow from its inputs. If it declines a
   * composite, it is offered the parts. */
  int (*claims)(void* self, OnwardHost* host, const OnwardNode* node);
  /* Makes a kernel for a claimed node, whose shapes are now all known, valid, and not all empty. */
  void* (*prepare)(void* self, OnwardHost* host, const OnwardNode* node);
  /* Computes the outputs, or queues that work. An input that decides a shape has no place. */
  void (*launch)(void* self, OnwardHost* host, void* kernel, const OnwardPlace* inputs,
                 const OnwardPlace* outputs);
  void (*release)(void* self, void* kernel);

  /* A provider with memory of its own sets all five of these. One that works in the host's memory
   * sets none. An instance's work is done in order. Each copy returns once it no longer needs the
   * host's memory. */
  void* (*allocate)(void* self, OnwardHost* host, size_t bytes);
  void (*deallocate)(void* self, void* buffer);
  void (*upload)(void* self, OnwardHost* host, OnwardPlace target, const void* source,
                 size_t bytes);
  void (*download)(void* self, OnwardHost* host, void* target, OnwardPlace source, size_t bytes);
  void (*synchronize)(void* self, OnwardHost* host);
} OnwardProvider;

/* The table lasts as long as the library, which is never unloaded. */
ONWARD_EXPORT const OnwardProvider* onward_provider(void);

#ifdef __cplusplus
}
#endif

#endif
