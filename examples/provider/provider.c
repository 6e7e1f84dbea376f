/* A provider that runs three activations in memory of its own, as an accelerator's would. It has
 * every limit that a provider can declare, to show that users need not know of them. */

#include <math.h>
#include <onward/provider.h>
#include <stdlib.h>
#include <string.h>

typedef struct Kernel {
  int is_tanh;
  float slope; /* Below zero, for Relu and LeakyRelu. */
  size_t count;
} Kernel;

typedef struct Work {
  const Kernel* kernel;
  const float* x;
  float* y;
} Work;

static const char* device(OnwardHost* host, size_t index) {
  (void)host;
  return index == 0 ? "An imaginary accelerator" : NULL;
}

static void* create(OnwardHost* host, const char* const* keys, const char* const* values,
                    size_t count) {
  (void)keys, (void)values;
  if (count > 0) host->fail(host, "it takes no options; leave them out");
  return NULL; /* It has no state. */
}

static void destroy(void* self) { (void)self; }

static int is(const OnwardNode* node, const char* op) {
  return node->domain[0] == 0 && strcmp(node->op, op) == 0;
}

static int claims(void* self, OnwardHost* host, const OnwardNode* node) {
  (void)self, (void)host;
  return (is(node, "Relu") || is(node, "LeakyRelu") || is(node, "Tanh")) &&
         node->inputs[0].type == ONWARD_FLOAT32;
}

static void* prepare(void* self, OnwardHost* host, const OnwardNode* node) {
  const OnwardArray* alpha = node->attribute(node, "alpha");
  Kernel* kernel = malloc(sizeof *kernel);
  (void)self;
  if (kernel == NULL) {
    host->fail(host, "out of memory");
    return NULL;
  }
  *kernel = (Kernel){is(node, "Tanh"), alpha != NULL ? *(const float*)alpha->data : 0, 1};
  for (int64_t axis = 0; axis < node->inputs[0].rank; ++axis)
    kernel->count *= (size_t)node->inputs[0].shape[axis];
  return kernel;
}

static void compute(void* data, size_t begin, size_t end) {
  const Work* work = data;
  for (size_t i = begin; i < end; ++i) {
    const float x = work->x[i];
    const float negative = work->kernel->slope != 0 ? work->kernel->slope * x : 0;
    work->y[i] = work->kernel->is_tanh ? tanhf(x) : x < 0 ? negative : x;
  }
}

/* With ONWARD_NO_MEMORY_PATTERN, each tensor starts its buffer. */
static void launch(void* self, OnwardHost* host, void* kernel, const OnwardPlace* inputs,
                   const OnwardPlace* outputs) {
  Work work = {kernel, inputs[0].buffer, outputs[0].buffer};
  (void)self;
  host->parallel_for(host, work.kernel->count, 20, compute, &work);
}

static void* allocate(void* self, OnwardHost* host, size_t bytes) {
  (void)self, (void)host;
  return malloc(bytes);
}

static void release(void* self, void* memory) {
  (void)self;
  free(memory);
}

static void upload(void* self, OnwardHost* host, OnwardPlace target, const void* source,
                   size_t bytes) {
  (void)self, (void)host;
  memcpy((char*)target.buffer + target.offset, source, bytes);
}

static void download(void* self, OnwardHost* host, void* target, OnwardPlace source, size_t bytes) {
  (void)self, (void)host;
  memcpy(target, (const char*)source.buffer + source.offset, bytes);
}

static void synchronize(void* self, OnwardHost* host) { (void)self, (void)host; }

const OnwardProvider* onward_provider(void) {
  static const OnwardProvider table = {
      .version = ONWARD_PROVIDER_VERSION,
      .name = "ExampleExecutionProvider",
      .struct_size = sizeof(OnwardProvider),
      .limits = ONWARD_NO_MEMORY_PATTERN | ONWARD_NO_PARALLEL_EXECUTION | ONWARD_NO_CONCURRENT_RUNS,
      .device = device,
      .create = create,
      .destroy = destroy,
      .claims = claims,
      .prepare = prepare,
      .launch = launch,
      .release = release,
      .allocate = allocate,
      .deallocate = release,
      .upload = upload,
      .download = download,
      .synchronize = synchronize,
  };
  return &table;
}
