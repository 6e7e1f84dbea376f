// Many threads doing different things to shared sessions. It is mostly for ThreadSanitizer.

#include <thread>

#include "ops/decomposition.h"
#include "support/support.h"

namespace onward::testing {
namespace {

constexpr int kThreads = 8;

void on_threads(const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) threads.emplace_back(work, i);
}

/// An Encoder computes softmax(e w e') e, for the rows e of a table. The table can be overridden.
struct Encoder {
  Encoder() {
    const Expr tokens = graph.input(Tensor(DType::kInt64, {1}), "tokens");
    const Expr e = ops::gather(graph.input(table, "table"), tokens);
    const Expr q = e.with("MatMul", graph.b.constant(random.tensor({64, 64}, 0.1F)));
    graph.output(q.with("MatMul", e.transpose({1, 0})).then("Softmax").with("MatMul", e));
  }

  std::unique_ptr<Session> session(std::shared_ptr<Arena> memory = nullptr) const {
    Model model = graph.model();
    model.inputs[1].shape = {50, 64};
    model.inputs[1].default_value = table;
    SessionConfig config = {
        .providers = {cpu::make_provider()}, .threads = 3, .memory = std::move(memory)};
    return std::make_unique<Session>(std::move(model), std::move(config));
  }

  Random random;
  Tensor table = random.tensor({50, 64});
  TestGraph graph;
};

Feed tokens(int64_t count, int64_t last = 0) {
  Ints ids = iota(0, count);
  for (int64_t& id : ids) id %= 50;
  ids.back() = last;
  return {"tokens", Tensor::of(ids)};
}

Tensor run(const Session& session, const std::vector<Feed>& feeds, const RunOptions& options = {}) {
  return session.run(feeds, options)[0].tensor();
}

TEST(Concurrency, ShapesFaultsAndStopsMixOnOneSession) {
  const Encoder encoder;
  for (const auto& memory :
       {std::shared_ptr<Arena>(),
        std::make_shared<Arena>(host_device(), Arena::Limit{8 << 20, "the_limit"})}) {
    const auto session = encoder.session(memory);
    std::vector<Tensor> expected;
    for (int64_t count = 1; count <= 70; ++count)
      expected.push_back(run(*session, {tokens(count)}));
    std::atomic<bool> stop = false;
    on_threads([&](int thread) {
      for (int i = 0; i < 140; ++i) {
        const int count = 1 + (i * (2 * thread + 1)) % 70;
        stop = (i + thread) % 3 == 0;
        EXPECT_TRUE(fails_with(ErrorCode::kInvalidArgument, "out of range",
                               [&] { run(*session, {tokens(count, 99)}); }));
        try {
          EXPECT_EQ(run(*session, {tokens(count)}, {.terminate = &stop}), expected[count - 1]);
        } catch (const Error& error) {
          EXPECT_NE(std::string_view(error.what()).find("was stopped"), std::string_view::npos);
        }
        if (i % 20 != 0) continue;
        EXPECT_TRUE(is_close(run(*session, {tokens(count), {"table", encoder.table}}),
                             expected[count - 1].to_doubles(), 1e-5));
      }
    });
  }
}

TEST(Concurrency, SessionsAreMadeAndDroppedWhileTheirOutputsLive) {
  const Encoder encoder;
  const Tensor expected = run(*encoder.session(), {tokens(60)});
  on_threads([&](int) {
    for (int i = 0; i < 10; ++i) {
      const Tensor result = run(*encoder.session(), {tokens(60)});
      EXPECT_EQ(result, expected);
    }
  });
}

}  // namespace
}  // namespace onward::testing
