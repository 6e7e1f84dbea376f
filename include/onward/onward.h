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

/* Gives the version, such as "1.2.0". */
ONWARD_API const char* onward_version(void);

/* ---- Errors and the log ---- */

/* Later releases may add others. */
typedef int32_t OnwardStatus;
enum {
  ONWARD_OK = 0,
  ONWARD_FAIL = 1,             /* It is neither the model's fault nor the arguments'. */
  ONWARD_INVALID_ARGUMENT = 2, /* A name, type, shape or value is wrong. */
  ONWARD_NO_SUCH_FILE = 3,
  ONWARD_INVALID_PROTOBUF = 4, /* The file is not an ONNX model, or is damaged. */
  ONWARD_INVALID_GRAPH = 5,    /* The model breaks the rules of ONNX. */
  ONWARD_NOT_IMPLEMENTED = 6   /* The model needs something that Onward lacks. */
};

/* Gives the cause of this thread's latest failure. The text lasts until the next failure. */
ONWARD_API const char* onward_error_message(void);

/* Sets the least severity that is shown. It starts as ONWARD_LOG_WARNING. */
ONWARD_API OnwardStatus onward_set_log_severity(OnwardSeverity severity);
/* Any thread may call `sink`. NULL sends the log to standard error again. */
ONWARD_API OnwardStatus onward_set_log_sink(void (*sink)(void* data, OnwardSeverity severity,
                                                         const char* message),
                                            void* data);

/* ---- Values: what goes into a model and comes out. None needs the session that made it. ---- */

typedef struct OnwardValue OnwardValue;

typedef int32_t OnwardKind;
enum {
  ONWARD_NOTHING = 0, /* It is an empty optional. */
  ONWARD_TENSOR = 1,
  ONWARD_SEQUENCE = 2,
  ONWARD_MAP = 3
};

/* Makes a tensor of zeros, with memory of its own. */
ONWARD_API OnwardStatus onward_tensor_create(OnwardType type, const int64_t* shape, size_t rank,
                                             OnwardValue** tensor);
/* Makes a view of your `bytes` bytes, which must outlive it. Onward never writes to them. */
ONWARD_API OnwardStatus onward_tensor_borrow(OnwardType type, const int64_t* shape, size_t rank,
                                             const void* data, size_t bytes, OnwardValue** tensor);
/* Makes the same kind of view, but one that onward_session_run_into may write an output into. */
ONWARD_API OnwardStatus onward_tensor_wrap(OnwardType type, const int64_t* shape, size_t rank,
                                           void* data, size_t bytes, OnwardValue** tensor);
/* Sets an element of a tensor of strings. The text is copied, and may hold zero bytes. */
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
/* These two give the items of a sequence. A map has two items: its keys and its values. Destroy
 * each item that you get. */
ONWARD_API size_t onward_value_item_count(const OnwardValue* value);
ONWARD_API OnwardStatus onward_value_item(const OnwardValue* value, size_t index,
                                          OnwardValue** item);

/* ---- Providers ---- */

/* Adds the provider of a shared library that was built with onward/provider.h, or as a plug-in for
 * onnxruntime, for all later sessions. */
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

/* Sets the most threads that one run may use. The default, 0, is one for each core that the
 * process may use. */
ONWARD_API OnwardStatus onward_options_set_threads(OnwardOptions* options, int32_t count);
/* Limits the bytes that each session's tensors take on the host, outputs aside. The default, 0, is
 * no limit. */
ONWARD_API OnwardStatus onward_options_set_memory_limit(OnwardOptions* options, size_t bytes);
ONWARD_API OnwardStatus onward_options_set_optimization(OnwardOptions* options,
                                                        OnwardOptimization level);
/* Sets the precision of products with weights: ONWARD_FLOAT32, or ONWARD_BFLOAT16 where the device
 * has it. */
ONWARD_API OnwardStatus onward_options_set_precision(OnwardOptions* options, OnwardType type);
/* Adds a provider, such as "CUDAExecutionProvider", with `count` settings. Add them in order of
 * preference; the CPU is always last. One that does not work on this machine is left out, with a
 * warning in the log. */
ONWARD_API OnwardStatus onward_options_add_provider(OnwardOptions* options, const char* name,
                                                    const char* const* keys,
                                                    const char* const* values, size_t count);
/* Nonzero makes it an error if a provider does not work, or if a node falls back to the CPU. */
ONWARD_API OnwardStatus onward_options_set_strict_providers(OnwardOptions* options, int strict);
/* Fixes each dynamic dimension of this name. */
ONWARD_API OnwardStatus onward_options_set_dimension(OnwardOptions* options, const char* name,
                                                     int64_t size);
/* A copy of `tensor` takes the place of an initializer of the same type and shape. */
ONWARD_API OnwardStatus onward_options_set_initializer(OnwardOptions* options, const char* name,
                                                       const OnwardValue* tensor);
/* Says where the external data is, if it is not beside the model. */
ONWARD_API OnwardStatus onward_options_set_data_folder(OnwardOptions* options, const char* path);
/* Sets one of onnxruntime's session config entries, such as "session.set_denormal_as_zero". One
 * that asks for what Onward cannot do fails, and one that only tunes onnxruntime is ignored. */
ONWARD_API OnwardStatus onward_options_set_config_entry(OnwardOptions* options, const char* key,
                                                        const char* value);
/* Nonzero has a session time each node, until onward_session_end_profiling. */
ONWARD_API OnwardStatus onward_options_set_profiling(OnwardOptions* options, int enabled);

ONWARD_API OnwardStatus onward_options_add_operator(OnwardOptions* options,
                                                    const OnwardOperator* table);
/* Adds all the operators of a shared library, which then stays loaded. It may have been built for
 * onnxruntime. */
ONWARD_API OnwardStatus onward_options_add_operator_library(OnwardOptions* options,
                                                            const char* path);
/* Replaces each match of a pattern, such as "Mul(x, Sigmoid(x))", by a replacement, such as
 * "com.example.Swish(x)". The manual has the notation. */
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

/* A port is an input or an output, as the model declares it. It lasts as long as its session. */
typedef struct OnwardPort OnwardPort;

ONWARD_API size_t onward_session_input_count(const OnwardSession* session);
ONWARD_API size_t onward_session_output_count(const OnwardSession* session);
/* These two give NULL for an index past the last port. */
ONWARD_API const OnwardPort* onward_session_input(const OnwardSession* session, size_t index);
ONWARD_API const OnwardPort* onward_session_output(const OnwardSession* session, size_t index);
/* Gives an entry of the model's metadata_props, or NULL if there is none. */
ONWARD_API const char* onward_session_metadata(const OnwardSession* session, const char* key);

/* A placement says where a node runs, and why. Its text lasts as long as its session. */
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
/* Gives the element type of the tensor, of a sequence's tensors or of a map's values. */
ONWARD_API OnwardType onward_port_type(const OnwardPort* port);
/* Gives nonzero for an input that need not be fed. */
ONWARD_API int onward_port_is_optional(const OnwardPort* port);
/* These two give -1 where the model leaves the rank or the size open. */
ONWARD_API int64_t onward_port_rank(const OnwardPort* port);
ONWARD_API int64_t onward_port_size(const OnwardPort* port, size_t axis);
/* Gives the name of a dynamic dimension, or NULL if it has none. */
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

/* Runs in the same way, but writes each output into the tensor that you have put in its place in
 * `outputs`. Where you have put NULL, you get a new value. Such a tensor comes from
 * onward_tensor_create or onward_tensor_wrap, and may share memory with an input.
 *
 * If any of them has the wrong type or shape, the run fails and writes none. A run that fails in
 * another way may have written some. */
ONWARD_API OnwardStatus onward_session_run_into(const OnwardSession* session,
                                                const OnwardRunOptions* options,
                                                const char* const* input_names,
                                                const OnwardValue* const* inputs,
                                                size_t input_count, const char* const* output_names,
                                                OnwardValue** outputs, size_t output_count);

/* This reports the end of an asynchronous run, and must not throw. The values are yours to destroy,
 * but their array lasts only until it returns. If the run failed, `output_count` is 0, and
 * onward_error_message gives the cause. */
typedef void (*OnwardRunCallback)(void* data, OnwardStatus status, OnwardValue** outputs,
                                  size_t output_count);

/* Starts a run and returns at once. Unless this fails, another thread calls `callback` exactly
 * once. The session, the options and the values may be destroyed before then, but the memory behind
 * the inputs must stay unchanged. Wait for the callback before the program exits. */
ONWARD_API OnwardStatus onward_session_run_async(
    const OnwardSession* session, const OnwardRunOptions* options, const char* const* input_names,
    const OnwardValue* const* inputs, size_t input_count, const char* const* output_names,
    size_t output_count, OnwardRunCallback callback, void* data);

/* Writes a Chrome trace of the runs so far to `path`, and stops profiling. It fails unless the
 * session is profiling. Other threads may be running the session meanwhile. */
ONWARD_API OnwardStatus onward_session_end_profiling(const OnwardSession* session,
                                                     const char* path);

#ifdef __cplusplus
}
#endif

#endif
