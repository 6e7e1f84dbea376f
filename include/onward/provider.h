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

/* The engine, for the length of one call. */
typedef struct OnwardHost OnwardHost;
struct OnwardHost {
  size_t struct_size;
  /* Makes the call an error with this message, once it has returned. Name the cause and the remedy.
   */
  void (*fail)(OnwardHost* host, const char* message);
  void (*log)(OnwardHost* host, OnwardSeverity severity, const char* message);
  /* Host memory, aligned to 64 bytes, until the call returns. NULL means that the call has failed.
   */
  void* (*allocate)(OnwardHost* host, size_t bytes);
  /* As OnwardCall's. Outside `launch` it uses the calling thread alone. */
  int (*parallel_for)(OnwardHost* host, size_t count, double cycles_per_item,
                      void (*body)(void* data, size_t begin, size_t end), void* data);
};

/* What is known of a tensor. It is dense and row-major. */
typedef struct OnwardOperand {
  OnwardType type;      /* ONWARD_UNDEFINED for an input that the node leaves out. */
  int64_t rank;         /* -1 if unknown. */
  const int64_t* shape; /* Likewise each size. */
  /* On the host, or NULL. They are given for a constant in `claims`, and in `prepare` for an input
   * that decides a shape, such as Reshape's second. They need not be aligned. */
  const void* contents;
} OnwardOperand;

/* It lasts until the call returns. Older nodes are upgraded, and attributes have their defaults. */
typedef struct OnwardNode OnwardNode;
struct OnwardNode {
  size_t struct_size;
  const char* domain; /* Empty for ONNX's own. */
  const char* op;
  int32_t opset; /* The first in which the operator means what it does here. */
  size_t input_count;
  const OnwardOperand* inputs;
  size_t output_count;
  const OnwardOperand* outputs;
  /* As OnwardCall's. */
  const OnwardArray* (*attribute)(const OnwardNode* node, const char* name);
};

/* A place in a provider's memory. Without memory of its own, `buffer` is a pointer. */
typedef struct OnwardPlace {
  void* buffer;
  size_t offset; /* In bytes. */
} OnwardPlace;

/* What a provider cannot support. The runtime adapts by itself. */
enum {
  ONWARD_NO_MEMORY_PATTERN = 1,     /* Each tensor then has a buffer to itself, at offset 0. */
  ONWARD_NO_PARALLEL_EXECUTION = 2, /* A run then launches one node at a time. */
  ONWARD_NO_CONCURRENT_RUNS = 4     /* An instance then has one run at a time. */
};

typedef struct OnwardProvider {
  /* These two come first in every version. */
  uint32_t version; /* Set it to ONWARD_PROVIDER_VERSION. */
  const char* name; /* As users write it, such as "MyExecutionProvider". */

  size_t struct_size; /* Set it to sizeof(OnwardProvider). */
  uint32_t limits;    /* Any of ONWARD_NO_*. */

  /* Describes each device in turn, and then gives NULL. If there is none, it fails with the reason.
   */
  const char* (*device)(OnwardHost* host, size_t index);

  /* An instance, for a user's options. The functions below get it as `self`. */
  void* (*create)(OnwardHost* host, const char* const* keys, const char* const* values,
                  size_t count);
  void (*destroy)(void* self);

  /* Nonzero if it can run the node. It is offered those whose operands are all tensors, but for
   * strings, and whose shapes follow from its inputs; and the parts of a composite that it
   * declines. */
  int (*claims)(void* self, OnwardHost* host, const OnwardNode* node);
  /* A kernel for a claimed node, whose shapes are now all known, valid, and not all empty. */
  void* (*prepare)(void* self, OnwardHost* host, const OnwardNode* node);
  /* Computes the outputs, or queues that work. An input that decides a shape has no place. */
  void (*launch)(void* self, OnwardHost* host, void* kernel, const OnwardPlace* inputs,
                 const OnwardPlace* outputs);
  void (*release)(void* self, void* kernel);

  /* Memory of its own: all five, or else none, to work in the host's. The instance's work is done
   * in order. Each copy returns once the host's side of it is done with. */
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
