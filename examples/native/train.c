/* Fits a model of one input, "x", to the line y = 2x + 1: train MODEL.onnx TUNED.onnx */

#include <onward/training.h>
#include <stdio.h>
#include <stdlib.h>

static void check(OnwardStatus status) {
  if (status == ONWARD_OK) return;
  fprintf(stderr, "error: %s\n", onward_error_message());
  exit(1);
}

int main(int argc, char** argv) {
  static const float x[] = {-1, 0, 1, 2};
  static const float y[] = {-1, 1, 3, 5};
  static const int64_t shape[] = {4, 1};
  const char* settings = "{\"loss\": \"mse\", \"optimizer\": {\"type\": \"sgd\", \"lr\": 0.1}}";
  const char* names[] = {"x", "labels"};
  OnwardValue* batch[2];
  OnwardTrainer* trainer;
  double loss = 0;

  if (argc != 3) {
    fprintf(stderr, "usage: %s MODEL.onnx TUNED.onnx\n", argv[0]);
    return 2;
  }
  check(onward_trainer_from_file(argv[1], settings, NULL, &trainer));
  check(onward_tensor_borrow(ONWARD_FLOAT32, shape, 2, x, sizeof x, &batch[0]));
  check(onward_tensor_borrow(ONWARD_FLOAT32, shape, 2, y, sizeof y, &batch[1]));
  for (int step = 0; step < 100; ++step) {
    check(onward_trainer_train_step(trainer, NULL, names, (const OnwardValue* const*)batch, 2, 0,
                                    &loss, NULL));
  }
  printf("%g\n", loss);
  check(onward_trainer_export(trainer, argv[2]));

  onward_value_destroy(batch[0]);
  onward_value_destroy(batch[1]);
  onward_trainer_destroy(trainer);
  return 0;
}
