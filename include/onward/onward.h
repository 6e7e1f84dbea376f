/* Onward's C API. What is here keeps working in every later release, in source and in binary form.
 *
 * A function that can fail returns a status, and leaves its results alone if it does fail. Text is
 * UTF-8. Any number of threads may share a handle, so long as none of them changes or destroys it.
 * Each `destroy` accepts NULL, and the functions that return no status give 0 or NULL for it. */
#ifndef ONWARD_ONWARD_H
#define ONWARD_ONWARD_H

#include <onward/operator.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef ONWARD_BUILDING
#define ONWARD_API ONWARD_EXPORT
#else
#define ONWARD_API
#endif

/* Such as "1.2.0". */
ONWARD_API const char* onward_version(void);

/* ---- Errors and the log ---- */

/* Later releases may add others. */
typedef int32_t OnwardStatus;
enum {
  ONWARD_OK = 0,
  ONWARD_FAIL = 1,             /* Neither the model's fault nor the arguments'. */
  ONWARD_INVALID_ARGUMENT = 2, /* A wrong name, type, shape or value. */
  ONWARD_NO_SUCH_FILE = 3,
  ONWARD_INVALID_PROTOBUF = 4, /* The file is not an ONNX model, or is damaged. */
  ONWARD_INVALID_GRAPH = 5,    /* The model breaks the rules of ONNX. */
  ONWARD_NOT_IMPLEMENTED = 6   /* The model needs something that Onward lacks. */
};

/* The cause of this thread's latest failure. It lasts until the next. */
ONWARD_API const char* onward_error_message(void);

/* The least that is shown. It starts as ONWARD_LOG_WARNING. */
ONWARD_API OnwardStatus onward_set_log_severity(OnwardSeverity severity);
/* Any thread may call `sink`. NULL sends the log to standard error again. */
ONWARD_API OnwardStatus onward_set_log_sink(void (*sink)(void* data, OnwardSeverity severity,
                                                         const char* message),
                                            void* data);

/* ---- Values: what goes into a model and comes out. None needs the session that made it. ---- */

typedef struct OnwardValue OnwardValue;

typedef int32_t OnwardKind;
enum {
  ONWARD_NOTHING = 0, /* An optional that is empty. */
  ONWARD_TENSOR = 1,
  ONWARD_SEQUENCE = 2,
  ONWARD_MAP = 3
};

/* With memory of its own, all zeros. */
ONWARD_API OnwardStatus onward_tensor_create(OnwardType type, const int64_t* shape, size_t rank,
                                             OnwardValue** tensor);
/* A view of your `bytes` bytes, which must outlive it. Onward never writes to them. */
ONWARD_API OnwardStatus onward_tensor_borrow(OnwardType type, const int64_t* shape, size_t rank,
                                             const void* data, size_t bytes, OnwardValue** tensor);
/* For an element of a tensor of strings. They are copied in, and may hold zeros. */
ONWARD_API OnwardStatus onward_tensor_set_string(OnwardValue* tensor, size_t index,
                                                 const char* text, size_t length);
/* These two share the memory of their parts. A map's keys and values are vectors of one length. */
ONWARD_API OnwardStatus onward_sequence_create(const OnwardValue* const* items, size_t count,
                                               OnwardValue** sequence);
ONWARD_API OnwardStatus onward_map_create(const OnwardValue* keys, const OnwardValue* values,
                                          OnwardValue** map);
ONWARD_API void onward_value_destroy(OnwardValue* value);

ONWARD_API OnwardKind onward_value_kind(const OnwardValue* value);
/* What these two point to lasts as long as the tensor. For strings, `array->data` is NULL. */
ONWARD_API OnwardStatus onward_tensor_array(const OnwardValue* tensor, OnwardArray* array);
ONWARD_API OnwardStatus onward_tensor_string(const OnwardValue* tensor, size_t index,
                                             const char** text, size_t* length);
/* The items of a sequence. A map has two: its keys and its values. Destroy each that you get. */
ONWARD_API size_t onward_value_item_count(const OnwardValue* value);
ONWARD_API OnwardStatus onward_value_item(const OnwardValue* value, size_t index,
                                          OnwardValue** item);

/* ---- Providers ---- */

/* Adds the provider of a shared library that was built with onward/provider.h, for all later
 * sessions. */
ONWARD_API OnwardStatus onward_register_provider_library(const char* path);
/* Fails, with the reason and the remedy as its message, unless that provider works on this machine.
 */
ONWARD_API OnwardStatus onward_check_provider(const char* name);

/* ---- Options. They are read as a session is made, and may then be changed or destroyed. ---- */

typedef struct OnwardOptions OnwardOptions;

typedef int32_t OnwardOptimization;
enum { ONWARD_OPTIMIZE_NONE, ONWARD_OPTIMIZE_BASIC, ONWARD_OPTIMIZE_EXTENDED, ONWARD_OPTIMIZE_ALL };

ONWARD_API OnwardStatus onward_options_create(OnwardOptions** options);
ONWARD_API void onward_options_destroy(OnwardOptions* options);

/* The most that one run may use. The default, 0, is one for each core that the process may use. */
ONWARD_API OnwardStatus onward_options_set_threads(OnwardOptions* options, int32_t count);
/* The most that each session's tensors take on the host, outputs aside. 0, the default, is no
 * limit. */
ONWARD_API OnwardStatus onward_options_set_memory_limit(OnwardOptions* options, size_t bytes);
ONWARD_API OnwardStatus onward_options_set_optimization(OnwardOptions* options,
                                                        OnwardOptimization level);
/* Of products with weights: ONWARD_FLOAT32, or ONWARD_BFLOAT16 where the device has it. */
ONWARD_API OnwardStatus onward_options_set_precision(OnwardOptions* options, OnwardType type);
/* In order of preference, such as "CPUExecutionProvider", with `count` settings. The CPU is always
 * last. One that does not work on this machine is left out, with a warning in the log. */
ONWARD_API OnwardStatus onward_options_add_provider(OnwardOptions* options, const char* name,
                                                    const char* const* keys,
                                                    const char* const* values, size_t count);
/* Nonzero makes that an error, and likewise a node that falls back to the CPU. */
ONWARD_API OnwardStatus onward_options_set_strict_providers(OnwardOptions* options, int strict);
/* Fixes each open dimension of this name. */
ONWARD_API OnwardStatus onward_options_set_dimension(OnwardOptions* options, const char* name,
                                                     int64_t size);
/* A copy of `tensor` takes the place of an initializer of the same type and shape. */
ONWARD_API OnwardStatus onward_options_set_initializer(OnwardOptions* options, const char* name,
                                                       const OnwardValue* tensor);
/* Where external data is, if not beside the model. */
ONWARD_API OnwardStatus onward_options_set_data_folder(OnwardOptions* options, const char* path);

ONWARD_API OnwardStatus onward_options_add_operator(OnwardOptions* options,
                                                    const OnwardOperator* table);
/* All the operators of a shared library, which then stays loaded. */
ONWARD_API OnwardStatus onward_options_add_operator_library(OnwardOptions* options,
                                                            const char* path);
/* Such as "Mul(x, Sigmoid(x))" and "com.example.Swish(x)". The manual has the notation. */
ONWARD_API OnwardStatus onward_options_add_rewrite(OnwardOptions* options, const char* pattern,
                                                   const char* replacement);

/* ---- Sessions ---- */

typedef struct OnwardSession OnwardSession;

/* `options` may be NULL. Neither the file nor the bytes are read again once these return. */
ONWARD_API OnwardStatus onward_session_from_file(const char* path, const OnwardOptions* options,
                                                 OnwardSession** session);
ONWARD_API OnwardStatus onward_session_from_bytes(const void* data, size_t bytes,
                                                  const OnwardOptions* options,
                                                  OnwardSession** session);
ONWARD_API void onward_session_destroy(OnwardSession* session);

/* An input or an output, as the model declares it. It lasts as long as its session. */
typedef struct OnwardPort OnwardPort;

ONWARD_API size_t onward_session_input_count(const OnwardSession* session);
ONWARD_API size_t onward_session_output_count(const OnwardSession* session);
/* NULL past the last. */
ONWARD_API const OnwardPort* onward_session_input(const OnwardSession* session, size_t index);
ONWARD_API const OnwardPort* onward_session_output(const OnwardSession* session, size_t index);
/* An entry of the model's metadata_props, or NULL. */
ONWARD_API const char* onward_session_metadata(const OnwardSession* session, const char* key);

/* Where a node runs, and why. Its text lasts as long as its session. */
typedef struct OnwardPlacement {
  const char* node;
  const char* op;
  const char* provider;
  const char* reason;
} OnwardPlacement;

ONWARD_API size_t onward_session_placement_count(const OnwardSession* session);
ONWARD_API OnwardStatus onward_session_placement(const OnwardSession* session, size_t index,
                                                 OnwardPlacement* placement);

ONWARD_API const char* onward_port_name(const OnwardPort* port);
ONWARD_API OnwardKind onward_port_kind(const OnwardPort* port);
/* Of the tensor, a sequence's tensors or a map's values. */
ONWARD_API OnwardType onward_port_type(const OnwardPort* port);
/* Nonzero for an input that need not be fed. */
ONWARD_API int onward_port_is_optional(const OnwardPort* port);
/* Each is -1 where the model leaves it open. */
ONWARD_API int64_t onward_port_rank(const OnwardPort* port);
ONWARD_API int64_t onward_port_size(const OnwardPort* port, size_t axis);
/* That of an open dimension, or NULL. */
ONWARD_API const char* onward_port_axis_name(const OnwardPort* port, size_t axis);

/* ---- Running ---- */

typedef struct OnwardRunOptions OnwardRunOptions;

ONWARD_API OnwardStatus onward_run_options_create(OnwardRunOptions** options);
ONWARD_API void onward_run_options_destroy(OnwardRunOptions* options);
/* While this is nonzero, runs with these options fail, also those in flight. Any thread, or a
 * signal handler, may call it at any time. */
ONWARD_API void onward_run_options_set_terminate(OnwardRunOptions* options, int terminate);

/* Gives `output_count` new values, for you to destroy. With NULL `output_names` they are all the
 * model's outputs, in order. `options` may be NULL. Many threads may run one session at once. */
ONWARD_API OnwardStatus onward_session_run(const OnwardSession* session,
                                           const OnwardRunOptions* options,
                                           const char* const* input_names,
                                           const OnwardValue* const* inputs, size_t input_count,
                                           const char* const* output_names, OnwardValue** outputs,
                                           size_t output_count);

#ifdef __cplusplus
}
#endif

#endif
