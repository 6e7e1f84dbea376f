/* Feeds a row of numbers to a model, and prints its first output.
 *
 *   cc classify.c $(pkg-config --cflags --libs onward) -o classify
 *   ./classify model.onnx 5.1 3.5 1.4 0.2 */

#include <onward/onward.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_NUMBERS = 1024 };

static OnwardStatus classify(const OnwardSession* session, const float* numbers, int64_t count) {
  const int64_t shape[] = {1, count};
  const char* input_name = onward_port_name(onward_session_input(session, 0));
  const char* output_name = onward_port_name(onward_session_output(session, 0));
  OnwardValue* input = NULL;
  OnwardValue* output = NULL;
  OnwardArray result;

  OnwardStatus status = onward_tensor_borrow(ONWARD_FLOAT32, shape, 2, numbers,
                                             (size_t)count * sizeof(float), &input);
  if (status == ONWARD_OK) {
    const OnwardValue* inputs[] = {input};
    status = onward_session_run(session, NULL, &input_name, inputs, 1, &output_name, &output, 1);
  }
  if (status == ONWARD_OK) status = onward_tensor_array(output, &result);
  for (size_t i = 0; status == ONWARD_OK && i < result.size; ++i) {
    if (result.type == ONWARD_FLOAT32) printf("%g\n", ((const float*)result.data)[i]);
    if (result.type == ONWARD_INT64) printf("%lld\n", (long long)((const int64_t*)result.data)[i]);
  }
  onward_value_destroy(output);
  onward_value_destroy(input);
  return status;
}

int main(int argc, char** argv) {
  if (argc < 3 || argc - 2 > MAX_NUMBERS) {
    fprintf(stderr, "usage: %s MODEL NUMBER... (at most %d)\n", argv[0], MAX_NUMBERS);
    return 2;
  }
  float numbers[MAX_NUMBERS];
  for (int i = 2; i < argc; ++i) numbers[i - 2] = strtof(argv[i], NULL);

  OnwardSession* session = NULL;
  OnwardStatus status = onward_session_from_file(argv[1], NULL, &session);
  if (status == ONWARD_OK) status = classify(session, numbers, argc - 2);
  if (status != ONWARD_OK) fprintf(stderr, "error: %s\n", onward_error_message());
  onward_session_destroy(session);
  return status == ONWARD_OK ? 0 : 1;
}
