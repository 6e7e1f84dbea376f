// The C API, mostly through the C++ header over it.

#include <gtest/gtest.h>

#include <array>
#include <fstream>
#include <onward/onward.hpp>
#include <thread>

#include "api/api_models.h"

namespace {

using onward::Call;
using onward::Options;
using onward::Session;
using onward::Value;
using Floats = std::vector<float>;
using Shape = std::vector<int64_t>;

constexpr std::array<float, 6> kX = {1, -1, 2, 3, 4, -5};

Floats run_layer(const Session& session) {
  const auto outputs = session.run({{"x", Value::borrow(kX.data(), kX.size(), {2, 3})}}, {"y"});
  const auto y = outputs.at(0).array<float>();
  return {y.begin(), y.end()};
}

testing::AssertionResult fails_with(OnwardStatus status, const std::string& part,
                                    const std::function<void()>& work) {
  try {
    work();
  } catch (const onward::Error& error) {
    if (error.status() == status && std::string(error.what()).find(part) != std::string::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "status " << error.status() << ": " << error.what();
  }
  return testing::AssertionFailure() << "it did not fail";
}

/// Returns the layer, with this in the place of its Relu.
Session with_operator(std::function<void(const Call&)> compute, bool keeps_shape = true) {
  Options options;
  options.add_operator({"test", "Mine", std::move(compute), keeps_shape});
  options.add_rewrite("Relu(x)", "test.Mine(x, gain=2.5, steps=[1, 2], label='two')");
  return Session(api_models::layer(), options);
}

TEST(Api, ARunPastTheMemoryLimitLeavesTheSessionUsable) {
  const Session session(api_models::layer(), Options().memory_limit(1 << 20));
  EXPECT_TRUE(fails_with(ONWARD_FAIL, "memory_limit is 1048576", [&] {
    session.run({{"x", Value::zeros(ONWARD_FLOAT32, {1 << 20, 3})}});
  }));
  EXPECT_EQ(run_layer(session), (Floats{1, 0, 6, 3, 8, 0}));
}

TEST(Api, DescribesAndRunsAModel) {
  const Session session(api_models::layer());
  const onward::Port x = session.inputs().at(0);
  EXPECT_EQ(std::tie(x.name, x.kind, x.type, x.shape),
            std::tuple("x", ONWARD_TENSOR, ONWARD_FLOAT32, Shape{-1, 3}));
  EXPECT_EQ(x.axis_names, (std::vector<std::string>{"batch", ""}));
  EXPECT_EQ(session.metadata("author"), "onward");
  EXPECT_EQ(session.metadata("other"), std::nullopt);
  EXPECT_EQ(run_layer(session), (Floats{1, 0, 6, 3, 8, 0}));
  const auto all = session.run({{"x", Value::zeros(ONWARD_FLOAT32, {0, 3})}});
  EXPECT_EQ(all.at(0).array<float>().shape(), (Shape{0, 3}));
  EXPECT_EQ(all.at(1).array<int64_t>()[1], 3);
}

TEST(Api, NeedsNeitherTheBytesNorTheOptionsAfterLoading) {
  std::optional<Session> session;
  {
    std::ifstream file(api_models::layer(), std::ios::binary);
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    const Floats w = {-1, -1, -1};
    Options options;
    options.threads(2)
        .optimization(ONWARD_OPTIMIZE_BASIC)
        .add_provider("CPUExecutionProvider", {{"any", "1"}});
    session.emplace(
        bytes.data(), bytes.size(),
        options.dimension("batch", 2).initializer("w", Value::borrow(w.data(), 3, {3})));
  }
  EXPECT_EQ(session->inputs().at(0).shape, (Shape{2, 3}));
  EXPECT_EQ(run_layer(*session), (Floats{0, 1, 0, 0, 0, 5}));
}

TEST(Api, StringsSequencesAndMapsOutliveTheirSession) {
  const std::string odd("a\0b", 3);
  std::vector<Value> items;
  items.push_back(Value::zeros(ONWARD_INT64, {2}));
  items[0].array<int64_t>()[1] = 7;
  const auto outputs =
      Session(api_models::echo())
          .run({{"words", Value::strings({"", odd}, {2})}, {"list", Value::sequence(items)}});
  EXPECT_EQ(outputs.at(0).string(1), odd);
  const auto returned = outputs.at(1).items();
  EXPECT_EQ(returned.at(0).array<int64_t>()[1], 7);
  const Value map = Value::map(outputs[0], items[0]);
  EXPECT_EQ(map.kind(), ONWARD_MAP);
  EXPECT_EQ(map.items().at(0).string(1), odd);
}

TEST(Api, EachErrorHasAStatusAndACause) {
  const Session session(api_models::layer());
  constexpr OnwardStatus kWrong = ONWARD_INVALID_ARGUMENT;
  EXPECT_TRUE(fails_with(ONWARD_NO_SUCH_FILE, "nowhere.onnx", [] { Session("nowhere.onnx"); }));
  EXPECT_TRUE(fails_with(ONWARD_INVALID_PROTOBUF, "HTML", [] { Session("<html>", 6); }));
  EXPECT_TRUE(fails_with(kWrong, "missing: 'x'", [&] { session.run({}); }));
  EXPECT_TRUE(fails_with(kWrong, "no output 'z'", [&] { session.run({}, {"z"}); }));
  EXPECT_TRUE(fails_with(kWrong, "got int64", [&] {
    session.run({{"x", Value::zeros(ONWARD_INT64, {1, 3})}});
  }));
  EXPECT_TRUE(
      fails_with(kWrong, "expected 28 bytes", [] { Value::borrow(kX.data(), kX.size(), {7}); }));
  EXPECT_TRUE(fails_with(kWrong, "negative", [] { Value::zeros(ONWARD_FLOAT32, {-1}); }));
  EXPECT_TRUE(fails_with(ONWARD_NOT_IMPLEMENTED, "99", [] { Value::zeros(99, {}); }));
  EXPECT_TRUE(fails_with(kWrong, "index below 1", [] { Value::strings({"a"}, {1}).string(1); }));
  EXPECT_TRUE(fails_with(kWrong, "threads", [] { Options().threads(-1); }));
  EXPECT_TRUE(fails_with(kWrong, "Tpu", [] { Options().add_provider("Tpu"); }));
  EXPECT_TRUE(fails_with(kWrong, "character 7", [] { Options().add_rewrite("Relu(x", "x"); }));
  EXPECT_TRUE(fails_with(kWrong, "exists already", [] {
    Options().add_operator({"", "Relu", [](const Call&) {}});
  }));
  EXPECT_EQ(run_layer(session).size(), 6);
}

TEST(Api, NullArgumentsAreErrors) {
  const Session session(api_models::layer());
  OnwardSession* none = nullptr;
  OnwardValue* output = nullptr;
  const char* name = "y";
  const OnwardOperator blank{};
  for (const OnwardStatus status : {
           onward_session_from_file(nullptr, nullptr, &none),
           onward_session_from_bytes(nullptr, 9, nullptr, &none),
           onward_session_from_file("a.onnx", nullptr, nullptr),
           onward_session_run(nullptr, nullptr, nullptr, nullptr, 0, &name, &output, 1),
           onward_session_run(session.handle(), nullptr, nullptr, nullptr, 1, &name, &output, 1),
           onward_session_run(session.handle(), nullptr, nullptr, nullptr, 0, nullptr, &output, 1),
           onward_session_run_into(session.handle(), nullptr, nullptr, nullptr, 0, &name, nullptr,
                                   1),
           onward_session_run_async(session.handle(), nullptr, nullptr, nullptr, 0, &name, 1,
                                    nullptr, nullptr),
           onward_session_end_profiling(session.handle(), nullptr),
           onward_options_set_config_entry(Options().handle(), "key", nullptr),
           onward_tensor_wrap(ONWARD_FLOAT32, nullptr, 0, nullptr, 4, &output),
           onward_tensor_create(ONWARD_FLOAT32, nullptr, 2, &output),
           onward_tensor_borrow(ONWARD_FLOAT32, nullptr, 0, nullptr, 4, &output),
           onward_value_item(nullptr, 0, &output),
           onward_options_set_threads(nullptr, 1),
           onward_options_add_operator(Options().handle(), &blank),
           onward_set_log_severity(9),
       }) {
    EXPECT_EQ(status, ONWARD_INVALID_ARGUMENT);
  }
  EXPECT_TRUE(none == nullptr && output == nullptr);
  EXPECT_EQ(onward_port_name(onward_session_input(session.handle(), 1)), nullptr);
}

TEST(Api, TerminateStopsARunInFlight) {
  const Session session(api_models::endless());
  onward::RunOptions options;
  const std::jthread stopper([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    options.terminate();
  });
  EXPECT_TRUE(fails_with(ONWARD_FAIL, "terminate", [&] { session.run({}, {}, &options); }));
}

TEST(Api, ConfigEntriesAreHonouredIgnoredOrRefused) {
  const auto first_output = [](const Options& options) {
    const Floats x = {1e-40F, 0, 0};
    const auto outputs =
        Session(api_models::layer(), options).run({{"x", Value::borrow(x.data(), 3, {1, 3})}});
    return outputs[0].array<float>()[0];
  };
  Options options;
  EXPECT_EQ(first_output(options.config_entry("session.intra_op.allow_spinning", "0")), 1e-40F);
  EXPECT_EQ(first_output(options.config_entry("session.set_denormal_as_zero", "1")), 0);
  EXPECT_EQ(first_output(options.config_entry("session.set_denormal_as_zero", "0")), 1e-40F);
  EXPECT_TRUE(fails_with(ONWARD_NOT_IMPLEMENTED, "'ep.context_enable' cannot be '1'",
                         [&] { options.config_entry("ep.context_enable", "1"); }));
}

TEST(Api, ARunWritesIntoTheCallersMemoryOrElseNowhere) {
  const Session session(api_models::layer());
  const Value x = Value::borrow(kX.data(), kX.size(), {2, 3});
  Floats memory(6);
  Value y = Value::wrap(memory.data(), 6, {2, 3});
  Value too_long = Value::zeros(ONWARD_INT64, {3});
  EXPECT_TRUE(fails_with(ONWARD_INVALID_ARGUMENT, "'shape' is a tensor(int64) of shape [2]", [&] {
    session.run_into({{"x", x}}, {{"y", y}, {"shape", too_long}});
  }));
  Value read_only = Value::borrow(memory.data(), 6, {2, 3});
  EXPECT_TRUE(fails_with(ONWARD_INVALID_ARGUMENT, "onward_tensor_wrap", [&] {
    session.run_into({{"x", x}}, {{"y", read_only}});
  }));
  EXPECT_EQ(memory, Floats(6));

  Value twin = Value::zeros(ONWARD_FLOAT32, {2, 3});
  session.run_into({{"x", x}}, {{"y", y}, {"y", twin}});
  EXPECT_EQ(memory, (Floats{1, 0, 6, 3, 8, 0}));
  EXPECT_EQ(twin.array<float>()[4], 8);

  // The input is overwritten by its own output, and the empty place gets a new value.
  const char* name = "x";
  const OnwardValue* input = y.handle();
  std::array<OnwardValue*, 2> outputs = {y.handle(), nullptr};
  ASSERT_EQ(onward_session_run_into(session.handle(), nullptr, &name, &input, 1, nullptr,
                                    outputs.data(), 2),
            ONWARD_OK);
  const Value shape(outputs[1]);
  EXPECT_EQ(outputs[0], y.handle());
  EXPECT_EQ(shape.array<int64_t>()[1], 3);
  EXPECT_EQ(memory, (Floats{1, 0, 18, 3, 16, 0}));
}

TEST(Api, AnAsynchronousRunOutlivesItsSessionItsOptionsAndItsValues) {
  std::promise<void> go;
  std::future<std::vector<Value>> future;
  {
    const onward::RunOptions options;
    Value x = Value::zeros(ONWARD_FLOAT32, {1, 3});
    x.array<float>()[2] = 5;
    future = with_operator([started = go.get_future().share()](const Call& call) {
               started.wait();
               call.output<float>(0, {1, 3})[2] = call.input<float>(0)[2];
             }).run_async({{"x", x}}, {"y"}, &options);
  }
  go.set_value();
  const std::vector<Value> outputs = future.get();
  EXPECT_EQ(outputs.at(0).array<float>()[2], 15);
}

TEST(Api, AnAsynchronousRunCanFailAndBeStopped) {
  const Session session(api_models::endless());
  EXPECT_TRUE(
      fails_with(ONWARD_INVALID_ARGUMENT, "no output 'z'", [&] { session.run_async({}, {"z"}); }));
  onward::RunOptions options;
  auto future = session.run_async({}, {}, &options);
  options.terminate();
  EXPECT_TRUE(fails_with(ONWARD_FAIL, "terminate", [&] { future.get(); }));
}

TEST(Api, AProfileEndsInATrace) {
  const std::filesystem::path path = api_models::layer().replace_filename("trace.json");
  const Session session(api_models::layer(),
                        Options().profiling().optimization(ONWARD_OPTIMIZE_NONE));
  run_layer(session);
  session.end_profiling(path);
  std::ifstream file(path);
  const std::string trace(std::istreambuf_iterator<char>(file), {});
  EXPECT_TRUE(trace.starts_with("[{") && trace.ends_with("}]\n")) << trace;
  EXPECT_NE(trace.find(R"("op_name":"Relu","output_shape":[2,3])"), std::string::npos) << trace;
  EXPECT_TRUE(
      fails_with(ONWARD_INVALID_ARGUMENT, "not profiling", [&] { session.end_profiling(path); }));
}

TEST(Api, AnOperatorGetsAttributesThreadsAndTheLog) {
  std::string logged;
  onward_set_log_sink([](void* text, OnwardSeverity,
                         const char* message) { *static_cast<std::string*>(text) += message; },
                      &logged);
  const auto lifetime = std::make_shared<int>();
  EXPECT_EQ(run_layer(with_operator([lifetime](const Call& call) {
              const auto x = call.input<float>(0);
              const auto y = call.output<float>(0, x.shape());
              const float gain = call.attribute("gain", 0.0F) +
                                 static_cast<float>(call.attribute("steps", Shape()).at(1) +
                                                    call.attribute<int64_t>("absent", 1));
              call.parallel_for(x.size(), 1e6, [&](size_t i, size_t end) {
                for (; i < end; ++i) y[i] = gain * x[i];
              });
              call.log(ONWARD_LOG_WARNING, call.attribute<std::string>("label", ""));
            })),
            (Floats{5.5, -11, 33, 16.5, 44, -82.5}));
  onward_set_log_sink(nullptr, nullptr);
  EXPECT_TRUE(logged.starts_with("test.Mine node") && logged.ends_with(": two")) << logged;
  EXPECT_EQ(lifetime.use_count(), 1);
}

TEST(Api, AFaultyOperatorEndsTheRunWithAMessage) {
  const auto fails = [](OnwardStatus status, const char* part,
                        const std::function<void(const Call&)>& compute) {
    return fails_with(status, part, [&] { run_layer(with_operator(compute)); });
  };
  EXPECT_TRUE(fails(ONWARD_FAIL, "did not make output 0", [](const Call&) {}));
  EXPECT_TRUE(
      fails(ONWARD_FAIL, "keep the shape", [](const Call& call) { call.output<float>(0, {1}); }));
  EXPECT_TRUE(fails(ONWARD_INVALID_ARGUMENT, "has only 1",
                    [](const Call& call) { call.output<float>(1, {1}); }));
  EXPECT_TRUE(
      fails(ONWARD_FAIL, "element type 7", [](const Call& call) { call.input<int64_t>(0); }));
  EXPECT_TRUE(fails(ONWARD_FAIL, "in a thread", [](const Call& call) {
    call.parallel_for(9, 1e6, [](size_t, size_t) { throw std::runtime_error("in a thread"); });
  }));
}

TEST(Api, Providers) {
  onward::check_provider("CPUExecutionProvider");
  EXPECT_TRUE(fails_with(ONWARD_INVALID_ARGUMENT, "there is no provider 'Tpu'",
                         [] { onward::check_provider("Tpu"); }));
  EXPECT_TRUE(fails_with(ONWARD_NO_SUCH_FILE, "absent.so",
                         [] { onward::register_provider_library("absent.so"); }));
  const Session session(api_models::layer(), Options().strict_providers());
  const auto placements = session.placements();
  ASSERT_EQ(placements.size(), 2);
  EXPECT_STREQ(placements[1].op, "Relu");
  EXPECT_STREQ(placements[1].provider, "CPUExecutionProvider");
}

TEST(Api, AProviderThatDoesNotWorkIsLeftOutUnlessThatIsAnError) {
  const std::string name = "CUDAExecutionProvider";
  if (onward_check_provider(name.c_str()) != ONWARD_FAIL)
    GTEST_SKIP() << "CUDA works, or is not built";
  const std::string reason = onward_error_message();
  EXPECT_EQ(run_layer(Session(api_models::layer(), Options().add_provider(name))),
            run_layer(Session(api_models::layer())));
  EXPECT_TRUE(fails_with(ONWARD_FAIL, reason, [&] {
    Session(api_models::layer(), Options().add_provider(name).strict_providers());
  }));
}

}  // namespace
