/* Training, for Onward's C API. The conventions of onward.h hold. A library that was built with
 * ONWARD_TRAINING off has none of this. */
#ifndef ONWARD_TRAINING_H
#define ONWARD_TRAINING_H

#include <onward/onward.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Threads may share a trainer; their calls take turns. */
typedef struct OnwardTrainer OnwardTrainer;

/* `settings` is a JSON object with the keywords of Python's Trainer, which the manual describes:
 *   {"loss": "cross_entropy", "optimizer": {"type": "adamw", "lr": 0.001}, "frozen": ["stem.*"]}
 * `path` may also be a language model's folder. `options` may be NULL. Neither the files nor the
 * bytes are read again once these return. */
ONWARD_API OnwardStatus onward_trainer_from_file(const char* path, const char* settings,
                                                 const OnwardOptions* options,
                                                 OnwardTrainer** trainer);
ONWARD_API OnwardStatus onward_trainer_from_bytes(const void* data, size_t bytes,
                                                  const char* settings,
                                                  const OnwardOptions* options,
                                                  OnwardTrainer** trainer);
ONWARD_API void onward_trainer_destroy(OnwardTrainer* trainer);

/* After this, the same calls draw the same numbers, in trainers and in sessions. */
ONWARD_API void onward_set_seed(uint64_t seed);

/* Gives the ports that a batch feeds: the model's inputs and the loss's. It gives NULL for an index
 * past the last. */
ONWARD_API const OnwardPort* onward_trainer_input(const OnwardTrainer* trainer, size_t index);

/* Each gives the batch's loss. `outputs` gets a new value for each of the settings'
 * "extra_outputs", or is NULL. `options` may be NULL. A `loss_scale` of 0 stands for that of the
 * settings. */
ONWARD_API OnwardStatus onward_trainer_train_step(OnwardTrainer* trainer,
                                                  const OnwardRunOptions* options,
                                                  const char* const* names,
                                                  const OnwardValue* const* values, size_t count,
                                                  double loss_scale, double* loss,
                                                  OnwardValue** outputs);
ONWARD_API OnwardStatus onward_trainer_eval_step(OnwardTrainer* trainer,
                                                 const OnwardRunOptions* options,
                                                 const char* const* names,
                                                 const OnwardValue* const* values, size_t count,
                                                 double* loss, OnwardValue** outputs);
ONWARD_API size_t onward_trainer_extra_output_count(const OnwardTrainer* trainer);

/* `name` is "steps", "batches", "skipped_steps", "learning_rate", "peak_learning_rate",
 * "loss_scale" or "grad_norm"; or, of this process, "rank", "world_size", "threads",
 * "weight_bytes", "optimizer_bytes", "idle_share" or "micro_batches_held". */
ONWARD_API OnwardStatus onward_trainer_figure(const OnwardTrainer* trainer, const char* name,
                                              double* figure);

/* Gives the name of a weight that trains, or NULL for an index past the last. The name lasts as
 * long as the trainer. */
ONWARD_API const char* onward_trainer_parameter_name(const OnwardTrainer* trainer, size_t index);
/* Each copies the tensor. They also reach frozen weights and BatchNorm's statistics. */
ONWARD_API OnwardStatus onward_trainer_get_weight(const OnwardTrainer* trainer, const char* name,
                                                  OnwardValue** tensor);
ONWARD_API OnwardStatus onward_trainer_set_weight(OnwardTrainer* trainer, const char* name,
                                                  const OnwardValue* tensor);

/* A file is replaced whole or not at all. A checkpoint that is refused leaves the trainer as it
 * was; if `strict` is 0, it need not have just the trainer's tensors. */
ONWARD_API OnwardStatus onward_trainer_save_checkpoint(const OnwardTrainer* trainer,
                                                       const char* path);
ONWARD_API OnwardStatus onward_trainer_load_checkpoint(OnwardTrainer* trainer, const char* path,
                                                       int strict);
ONWARD_API OnwardStatus onward_trainer_export(const OnwardTrainer* trainer, const char* path);
/* Writes the settings' "lora" adapter in PEFT's format. */
ONWARD_API OnwardStatus onward_trainer_save_adapter(const OnwardTrainer* trainer,
                                                    const char* folder);

#ifdef __cplusplus
}
#endif

#endif
