/* Runs a model from x to y on onnxruntime.dll, with the numbers -1, 2 and 3, and prints y. */
#include <onnxruntime_c_api.h>
#include <stdio.h>

ORT_API_STATUS(OrtSessionOptionsAppendExecutionProvider_CPU, OrtSessionOptions* options, int arena);

static const OrtApi* api;

static void check(OrtStatus* status) {
  if (status == NULL) return;
  fprintf(stderr, "error %d: %s\n", api->GetErrorCode(status), api->GetErrorMessage(status));
  exit(1);
}

int wmain(int count, wchar_t** arguments) {
  api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  if (api == NULL || count != 2) return 2;
  OrtEnv* environment;
  OrtSessionOptions* options;
  OrtSession* session;
  check(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "test", &environment));
  check(api->CreateSessionOptions(&options));
  check(OrtSessionOptionsAppendExecutionProvider_CPU(options, 1));
  check(api->CreateSession(environment, arguments[1], options, &session));

  float x[] = {-1, 2, 3}, *y;
  const int64_t shape[] = {3};
  const char *input_name = "x", *output_name = "y";
  OrtMemoryInfo* memory;
  OrtValue *input, *output = NULL;
  check(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));
  check(api->CreateTensorWithDataAsOrtValue(memory, x, sizeof x, shape, 1,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &input));
  check(api->Run(session, NULL, &input_name, (const OrtValue* const*)&input, 1, &output_name, 1,
                 &output));
  check(api->GetTensorMutableData(output, (void**)&y));
  printf("%g %g %g\n", y[0], y[1], y[2]);

  api->ReleaseValue(output);
  api->ReleaseValue(input);
  api->ReleaseMemoryInfo(memory);
  api->ReleaseSession(session);
  api->ReleaseSessionOptions(options);
  api->ReleaseEnv(environment);
  return 0;
}
