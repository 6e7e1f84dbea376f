/* Continues a prompt of token ids, and prints each new one: generate FOLDER TOKEN... */

#include <onward/generation.h>
#include <stdio.h>
#include <stdlib.h>

enum { kMaxPrompt = 256 };

static void check(OnwardStatus status) {
  if (status == ONWARD_OK) return;
  fprintf(stderr, "%s\n", onward_error_message());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc < 3 || argc - 2 > kMaxPrompt) {
    fprintf(stderr, "usage: %s FOLDER TOKEN...\n", argv[0]);
    return 2;
  }
  int32_t prompt[kMaxPrompt];
  const int32_t* rows[] = {prompt};
  const size_t length = (size_t)argc - 2;
  for (size_t i = 0; i < length; ++i) prompt[i] = (int32_t)strtol(argv[i + 2], NULL, 10);

  OnwardLanguageModel* model = NULL;
  OnwardGenerator* generator = NULL;
  check(onward_language_model_open(argv[1], NULL, NULL, &model));
  check(onward_generator_create(model, "{\"max_new_tokens\": 32}", &generator));
  check(onward_generator_append(generator, NULL, rows, &length, 1));
  for (int is_done = 0; !is_done;) {
    OnwardValue* next = NULL;
    check(onward_generator_step(generator, NULL));
    check(onward_generator_next_tokens(generator, &next));
    OnwardArray tokens;
    check(onward_tensor_array(next, &tokens));
    printf("%d\n", *(const int32_t*)tokens.data);
    onward_value_destroy(next);
    check(onward_generator_is_done(generator, &is_done));
  }
  onward_generator_destroy(generator);
  onward_language_model_destroy(model);
  return 0;
}
