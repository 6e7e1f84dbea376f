// Sessions and runs through onnxruntime's table.

#include <fstream>
#include <future>
#include <sstream>

#include "api/api_models.h"
#include "api/ort_client.h"

namespace ort_client {
namespace {

std::string contents_of(const std::filesystem::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

class OrtSessions : public Fixture {
 protected:
  Floats numbers = {1, -1, 2, 3, 4, -5};
  Value x = over(numbers, {2, 3});
  /// The layer gives this for `x`.
  Floats expected = {1, 0, 6, 3, 8, 0};
};

TEST_F(OrtSessions, ASessionFromMemoryNeedsNeitherItsBytesNorItsOptions) {
  auto bytes = std::make_unique<std::string>(contents_of(api_models::layer()));
  auto session = make(api.ReleaseSession, api.CreateSessionFromArray, env.get(), bytes->data(),
                      bytes->size(), options.get());
  bytes.reset();
  options.reset();
  const Value y = run(session, x);
  session.reset();
  EXPECT_EQ(numbers_of(y), expected);
}

TEST_F(OrtSessions, ItDescribesItsPorts) {
  const auto session = open(api_models::layer());
  EXPECT_EQ(get<size_t>(api.SessionGetInputCount, session.get()), 1);
  EXPECT_EQ(taken(get<char*>(api.SessionGetOutputName, session.get(), 1, allocator())), "shape");
  const auto type = make(api.ReleaseTypeInfo, api.SessionGetOutputTypeInfo, session.get(), 0);
  EXPECT_EQ(
      shape_of(get<const OrtTensorTypeAndShapeInfo*>(api.CastTypeInfoToTensorInfo, type.get())),
      (Sizes{-1, 3}));
  char* name = nullptr;
  EXPECT_TRUE(is_error(api.SessionGetInputName(session.get(), 1, allocator(), &name),
                       ORT_INVALID_ARGUMENT, "none at index 1"));
  const auto metadata = make(api.ReleaseModelMetadata, api.SessionGetModelMetadata, session.get());
  EXPECT_EQ(taken(get<char*>(api.ModelMetadataGetProducerName, metadata.get(), allocator())),
            "onward");
  EXPECT_EQ(
      get<char*>(api.ModelMetadataLookupCustomMetadataMap, metadata.get(), allocator(), "none"),
      nullptr);
}

TEST_F(OrtSessions, ErrorsHaveOnnxruntimesCodesAndHeadings) {
  OrtSession* none = nullptr;
  EXPECT_TRUE(is_error(
      api.CreateSession(env.get(), std::filesystem::path("absent.onnx").c_str(), nullptr, &none),
      ORT_NO_SUCHFILE, "absent.onnx"));
  EXPECT_TRUE(is_error(api.CreateSessionFromArray(env.get(), "<html>", 6, nullptr, &none),
                       ORT_INVALID_PROTOBUF, "HTML"));
  EXPECT_TRUE(
      is_error(api.SessionOptionsAppendExecutionProvider(options.get(), "Tpu", nullptr, nullptr, 0),
               ORT_INVALID_ARGUMENT, "register its plug-in"));
  const auto session = open(api_models::layer());
  OrtValue* y = nullptr;
  EXPECT_TRUE(is_error(try_run(session, over(numbers, {6}), &y), ORT_INVALID_ARGUMENT,
                       "Invalid rank for input"));
  EXPECT_TRUE(is_error(try_run(session, over(numbers, {3, 2}), &y), ORT_INVALID_ARGUMENT,
                       "Got invalid dimensions for input"));
  EXPECT_TRUE(is_error(try_run(session, allocated({2, 3}, kInt64), &y), ORT_INVALID_ARGUMENT,
                       "Unexpected input data type"));
  EXPECT_EQ(y, nullptr);
}

TEST_F(OrtSessions, AnOutputGoesIntoTheCallersTensorIfThatFits) {
  const auto session = open(api_models::layer());
  Floats room(6, 7);
  const Value wrong = over(room, {3, 2});
  OrtValue* y = wrong.get();
  EXPECT_TRUE(is_error(try_run(session, x, &y), ORT_INVALID_ARGUMENT, "[3, 2]"));
  EXPECT_EQ(room, Floats(6, 7));
  const Value right = over(room, {2, 3});
  ok(try_run(session, x, &(y = right.get())));
  EXPECT_EQ(y, right.get());
  EXPECT_EQ(room, expected);
}

TEST_F(OrtSessions, StringsAndSequencesPassThrough) {
  const auto session = open(api_models::echo());
  const Value strings = words({"a", "b"});
  Sizes integers = {4, 5};
  const Value pair = over(integers, {2}, kInt64);
  const OrtValue* item = pair.get();
  const Value list = make(api.ReleaseValue, api.CreateValue, &item, 1, ONNX_TYPE_SEQUENCE);
  const std::vector<const OrtValue*> inputs = {strings.get(), list.get()};
  const std::string first =
      taken(get<char*>(api.SessionGetOutputName, session.get(), 0, allocator()));
  const std::string second =
      taken(get<char*>(api.SessionGetOutputName, session.get(), 1, allocator()));
  std::vector<OrtValue*> outputs(2);
  ok(api.Run(session.get(), nullptr, Names{"words", "list"}.data(), inputs.data(), 2,
             Names{first.c_str(), second.c_str()}.data(), 2, outputs.data()));
  EXPECT_EQ(word_at({outputs[0], api.ReleaseValue}, 1), "b");
  const Value echoed = {outputs[1], api.ReleaseValue};
  EXPECT_EQ(numbers_of<int64_t>(make(api.ReleaseValue, api.GetValue, echoed.get(), 0, allocator())),
            integers);
}

TEST_F(OrtSessions, AnOptionalIsItsContentOrHasNoValue) {
  const auto session = open(Draft(kFloat, kFloat, true).node("Identity", {"x"}, "y"));
  const auto type = make(api.ReleaseTypeInfo, api.SessionGetInputTypeInfo, session.get(), 0);
  const auto content =
      make(api.ReleaseTypeInfo, api.GetOptionalContainedTypeInfo,
           get<const OrtOptionalTypeInfo*>(api.CastTypeInfoToOptionalTypeInfo, type.get()));
  EXPECT_EQ(get<ONNXType>(api.GetOnnxTypeFromTypeInfo, content.get()), ONNX_TYPE_TENSOR);
  EXPECT_EQ(numbers_of(run(session, over(numbers, {6}))), numbers);
  OrtValue* y = nullptr;
  ok(api.Run(session.get(), nullptr, nullptr, nullptr, 0, Names{"y"}.data(), 1, &y));
  const Value none = {y, api.ReleaseValue};
  EXPECT_EQ(get<int>(api.HasValue, none.get()), 0);
  EXPECT_EQ(get<int>(api.HasValue, run(session, none).get()), 0);
}

TEST_F(OrtSessions, ABoundOutputHasNoValueBeforeTheRun) {
  const auto session = open(Draft().node("Identity", {"x"}, "y"));
  const auto binding = make(api.ReleaseIoBinding, api.CreateIoBinding, session.get());
  ok(api.BindOutputToDevice(binding.get(), "y", host()));
  OrtValue** values = nullptr;
  size_t count = 0;
  ok(api.GetBoundOutputValues(binding.get(), allocator(), &values, &count));
  const Value unmade = {values[0], api.ReleaseValue};
  ok(api.AllocatorFree(allocator(), values));
  EXPECT_EQ(get<int>(api.HasValue, unmade.get()), 0);
  void* data = nullptr;
  EXPECT_TRUE(
      is_error(api.GetTensorMutableData(unmade.get(), &data), ORT_INVALID_ARGUMENT, "got nothing"));
}

TEST_F(OrtSessions, ABindingReadsAndWritesItsMemoryInEachRun) {
  const auto session = open(api_models::layer());
  const auto binding = make(api.ReleaseIoBinding, api.CreateIoBinding, session.get());
  Floats room(6);
  ok(api.BindInput(binding.get(), "x", over(numbers, {2, 3}).get()));
  ok(api.BindOutput(binding.get(), "y", over(room, {2, 3}).get()));
  ok(api.BindOutputToDevice(binding.get(), "shape", host()));
  numbers[0] = expected[0] = 9;
  ok(api.RunWithBinding(session.get(), nullptr, binding.get()));
  EXPECT_EQ(room, expected);

  char* names = nullptr;
  size_t* lengths = nullptr;
  OrtValue** values = nullptr;
  size_t count = 0;
  ok(api.GetBoundOutputNames(binding.get(), allocator(), &names, &lengths, &count));
  ok(api.GetBoundOutputValues(binding.get(), allocator(), &values, &count));
  EXPECT_EQ(std::string(names + lengths[0], lengths[1]), "shape");
  EXPECT_EQ(numbers_of({values[0], api.ReleaseValue}), expected);
  EXPECT_EQ(numbers_of<int64_t>({values[1], api.ReleaseValue}), (Sizes{2, 3}));
  for (void* block : std::initializer_list<void*>{names, lengths, values})
    ok(api.AllocatorFree(allocator(), block));
}

struct Completion {
  static void call(void* self, OrtValue**, size_t count, OrtStatus* status) {
    static_cast<Completion*>(self)->promise.set_value({count, status});
  }
  std::promise<std::pair<size_t, OrtStatus*>> promise;
};

TEST_F(OrtSessions, AnAsynchronousRunOutlivesItsSession) {
  auto session = open(api_models::layer());
  const OrtValue* input = x.get();
  OrtValue* y = nullptr;
  Completion done;
  ok(api.RunAsync(session.get(), nullptr, Names{"x"}.data(), &input, 1, Names{"y"}.data(), 1, &y,
                  Completion::call, &done));
  session.reset();
  EXPECT_EQ(done.promise.get_future().get(), (std::pair<size_t, OrtStatus*>{1, nullptr}));
  EXPECT_EQ(numbers_of({y, api.ReleaseValue}), expected);
}

TEST_F(OrtSessions, TheTerminateFlagEndsARun) {
  const auto session = open(api_models::endless());
  const auto stoppable = make(api.ReleaseRunOptions, api.CreateRunOptions);
  const std::string output =
      taken(get<char*>(api.SessionGetOutputName, session.get(), 0, allocator()));
  OrtValue* y = nullptr;
  Completion done;
  ok(api.RunAsync(session.get(), stoppable.get(), nullptr, nullptr, 0, Names{output.c_str()}.data(),
                  1, &y, Completion::call, &done));
  ok(api.RunOptionsSetTerminate(stoppable.get()));
  const auto [count, status] = done.promise.get_future().get();
  EXPECT_EQ(count, 0);
  EXPECT_TRUE(is_error(status, ORT_FAIL, "terminate flag"));
}

TEST_F(OrtSessions, ATraceIsWrittenWhenProfilingEndsOrTheSessionDoes) {
  const auto prefix = api_models::layer().replace_filename("ort_trace");
  ok(api.EnableProfiling(options.get(), prefix.c_str()));
  auto session = open(api_models::layer());
  run(session, x);
  const std::string path = taken(get<char*>(api.SessionEndProfiling, session.get(), allocator()));
  EXPECT_NE(contents_of(path).find("op_name"), std::string::npos);
  EXPECT_EQ(taken(get<char*>(api.SessionEndProfiling, session.get(), allocator())), "");

  const auto folder = prefix.parent_path() / "traces";
  std::filesystem::create_directory(folder);
  ok(api.EnableProfiling(options.get(), (folder / "unended").c_str()));
  run(open(api_models::layer()), x);
  EXPECT_FALSE(std::filesystem::is_empty(folder));
}

TEST_F(OrtSessions, MessagesGoToTheSessionsOwnFunction) {
  std::string log;
  const auto note = [](void* data, OrtLoggingLevel, const char*, const char* id, const char*,
                       const char* message) {
    *static_cast<std::string*>(data) += std::string(id) + ": " + message + "\n";
  };
  ok(api.SetUserLoggingFunction(options.get(), note, &log));
  ok(api.SetSessionLogSeverityLevel(options.get(), 1));
  open(api_models::layer());
  EXPECT_TRUE(log.starts_with("test: loaded the graph")) << log;
}

TEST_F(OrtSessions, ConfigEntriesAreMeasuredAndThenRead) {
  ok(api.AddSessionConfigEntry(options.get(), "key", "value"));
  const auto clone = make(api.ReleaseSessionOptions, api.CloneSessionOptions, options.get());
  std::string value(get<size_t>(api.GetSessionConfigEntry, clone.get(), "key", nullptr), ' ');
  size_t size = 5;
  EXPECT_TRUE(is_error(api.GetSessionConfigEntry(clone.get(), "key", value.data(), &size),
                       ORT_INVALID_ARGUMENT, "room for 6"));
  ok(api.GetSessionConfigEntry(clone.get(), "key", value.data(), &size));
  EXPECT_STREQ(value.c_str(), "value");
}

TEST_F(OrtSessions, TheEditorAddsNodesToAFilesModel) {
  const auto session = make(api.ReleaseSession, editor.CreateModelEditorSession, env.get(),
                            api_models::layer().c_str(), options.get());
  OrtValue* y = nullptr;
  EXPECT_TRUE(is_error(try_run(session, x, &y), ORT_FAIL, "FinalizeModelEditorSession"));
  const char* domain = "";
  const int opset = get<int>(editor.SessionGetOpsetForDomain, session.get(), domain);
  const auto addition = make(api.ReleaseModel, editor.CreateModel, &domain, &opset, 1);
  auto* graph = get<OrtGraph*>(editor.CreateGraph);
  ok(editor.AddGraphToModel(addition.get(), graph));
  OrtValueInfo* output = Draft::port("negated", kFloat);
  ok(editor.SetGraphOutputs(graph, &output, 1));
  const Names negated = {"negated"};
  ok(editor.AddNodeToGraph(graph,
                           get<OrtNode*>(editor.CreateNode, "Neg", "", "neg", Names{"y"}.data(), 1,
                                         negated.data(), 1, nullptr, 0)));
  ok(editor.ApplyModelToModelEditorSession(session.get(), addition.get()));
  ok(editor.FinalizeModelEditorSession(session.get(), options.get(), nullptr));
  const OrtValue* input = x.get();
  ok(api.Run(session.get(), nullptr, Names{"x"}.data(), &input, 1, negated.data(), 1, &y));
  EXPECT_EQ(numbers_of({y, api.ReleaseValue}), (Floats{-1, 0, -6, -3, -8, 0}));
}

TEST_F(OrtSessions, AnInputThatNothingReadsMayBeLeftOut) {
  const auto session = open(Draft().weights("w", over(numbers, {6})).node("Identity", {"w"}, "y"));
  OrtValue* y = nullptr;
  ok(api.Run(session.get(), nullptr, nullptr, nullptr, 0, Names{"y"}.data(), 1, &y));
  EXPECT_EQ(numbers_of({y, api.ReleaseValue}), numbers);
}

TEST_F(OrtSessions, ADamagedAdapterIsAnError) {
  // The root's table says that its list of parameters starts far beyond the file.
  const std::vector<uint32_t> file = {20,         0x54524F54, 0x000C000C, 0x00000004,
                                      0x00080000, 12,         1,          0x7FFFFFFF};
  OrtLoraAdapter* adapter = nullptr;
  EXPECT_TRUE(is_error(api.CreateLoraAdapterFromArray(file.data(), 32, nullptr, &adapter),
                       ORT_INVALID_ARGUMENT, "truncated or damaged"));
  EXPECT_TRUE(is_error(api.CreateLoraAdapter(api_models::layer().c_str(), nullptr, &adapter),
                       ORT_INVALID_ARGUMENT, ".onnx_adapter"));
}

}  // namespace
}  // namespace ort_client
