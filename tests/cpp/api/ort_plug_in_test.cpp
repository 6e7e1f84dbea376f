// Custom operators and a plug-in that were built for onnxruntime, from tests/ort/plug_ins. They are
// here for the sanitizers' sake, and the Python tests compare their results with onnxruntime's.

#include "api/ort_client.h"

#ifdef ONWARD_ORT_PLUG_INS

namespace ort_client {
namespace {

class OrtCustomOperators : public Fixture {
 protected:
  OrtCustomOperators() {
    ok(api.RegisterCustomOpsLibrary_V2(options.get(),
                                       ONWARD_ORT_PLUG_INS "/libonward_ort_operators.so"));
  }
};

TEST_F(OrtCustomOperators, TheyComputeAndCallStandardOperators) {
  Floats numbers = {1, 2, 3, 4, 5};
  const auto session = open(Draft()
                                .node("test.custom.Scale", {"x"}, "scaled", "factor", 3)
                                .node("test.custom.Difference", {"scaled", "x"}, "y"));
  EXPECT_EQ(numbers_of(run(session, over(numbers, {5}))), (Floats{2, 4, 6, 8, 10}));
}

TEST_F(OrtCustomOperators, TheirErrorsKeepTheirCodesAndNameTheNode) {
  EXPECT_TRUE(is_error(try_open(Draft().node("test.custom.Scale", {"x"}, "y")),
                       ORT_RUNTIME_EXCEPTION, "no attribute 'factor'"));
  EXPECT_TRUE(is_error(try_open(Draft().node("test.custom.Append", {"x"}, "y")), ORT_INVALID_GRAPH,
                       "(string, int64), got (float32)"));
  const auto session = open(Draft(kString, kString).node("test.custom.Append", {"x"}, "y"));
  EXPECT_EQ(word_at(run(session, words({"a"})), 0), "a!");
  OrtValue* y = nullptr;
  EXPECT_TRUE(is_error(try_run(session, words({""}), &y), ORT_INVALID_ARGUMENT,
                       "Append node 'y': a word is empty"));
}

class OrtPlugIn : public Fixture {
 protected:
  OrtPlugIn() {
    ok(api.RegisterExecutionProviderLibrary(env.get(), "chain",
                                            ONWARD_ORT_PLUG_INS "/libonward_ort_provider.so"));
    const OrtEpDevice* const* devices = nullptr;
    size_t count = 0;
    ok(api.GetEpDevices(env.get(), &devices, &count));
    device = devices[count - 1];
  }

  void append(const char* key, const char* value) {
    ok(api.SessionOptionsAppendExecutionProvider_V2(options.get(), env.get(), &device, 1, &key,
                                                    &value, 1));
  }
  /// This has two regions, with a kernel's node and one of the CPU's between them.
  Draft mixed() {
    Draft draft;
    draft.node("Mul", {"x", "x"}, "a")
        .node("Neg", {"a"}, "b")
        .node("Abs", {"b"}, "c")
        .node("Add", {"c", "x"}, "y");
    return draft;
  }

  const OrtEpDevice* device = nullptr;
  Floats numbers = {1, -2, 3};
  Floats expected = {2, 2, 12};
};

TEST_F(OrtPlugIn, ASessionOutlivesItsRegistration) {
  append("one_region", "1");
  Draft draft = mixed();
  const auto session = open(draft);
  ok(api.UnregisterExecutionProviderLibrary(env.get(), "chain"));
  EXPECT_EQ(numbers_of(run(session, over(numbers, {3}))), expected);
  EXPECT_TRUE(is_error(api.SessionOptionsAppendExecutionProvider_V2(
                           options.get(), env.get(), &device, 1, nullptr, nullptr, 0),
                       ORT_INVALID_ARGUMENT, "still registered"));
}

TEST_F(OrtPlugIn, TensorsStayOnItsDeviceBetweenRuns) {
  append("copy_constants", "0");
  const auto session = open(Draft().node("Neg", {"x"}, "y"));
  const OrtMemoryInfo* memory = api.EpDevice_MemoryInfo(device, OrtDeviceMemoryType_DEFAULT);
  const auto copy = [&](const Value& source, const Value& target) {
    const OrtValue* from = source.get();
    OrtValue* to = target.get();
    ok(api.CopyTensors(env.get(), &from, &to, nullptr, 1));
  };
  const Value x =
      allocated({3}, kFloat, get<OrtAllocator*>(api.GetSharedAllocator, env.get(), memory));
  const auto own = make(api.ReleaseAllocator, api.CreateAllocator, session.get(), memory);
  const Value y = allocated({3}, kFloat, own.get());
  copy(over(numbers, {3}), x);
  OrtValue* target = y.get();
  ok(try_run(session, x, &target));
  EXPECT_STREQ(get<const char*>(api.MemoryInfoGetName,
                                get<const OrtMemoryInfo*>(api.GetTensorMemoryInfo, y.get())),
               "Chain");
  copy(y, over(numbers, {3}));
  EXPECT_EQ(numbers, (Floats{-1, 2, -3}));
}

TEST_F(OrtPlugIn, ADelegateChoosesIt) {
  const auto choose_last = [](const OrtEpDevice** devices, size_t count, const OrtKeyValuePairs*,
                              const OrtKeyValuePairs*, const OrtEpDevice** selected, size_t,
                              size_t* selected_count, void*) -> OrtStatus* {
    *selected = devices[count - 1];
    *selected_count = 1;
    return nullptr;
  };
  ok(api.SessionOptionsSetEpSelectionPolicyDelegate(options.get(), choose_last, nullptr));
  // With no fall to the CPU, the session can open only on the plug-in.
  ok(api.AddSessionConfigEntry(options.get(), "session.disable_cpu_ep_fallback", "1"));
  Draft draft = mixed();
  EXPECT_TRUE(
      is_error(try_open(draft), ORT_NOT_IMPLEMENTED, "Abs node 'c': ChainExecutionProvider"));
}

TEST_F(OrtPlugIn, ItsFailureToCompileIsTheSessionsError) {
  append("fail", "compile");
  Draft draft = mixed();
  EXPECT_TRUE(is_error(try_open(draft), static_cast<OrtErrorCode>(11),
                       "region from Mul node 'a': the compiler has no licence"));
}

}  // namespace
}  // namespace ort_client

#endif
