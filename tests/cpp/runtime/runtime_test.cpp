// Control flow, variables, plans and memory.

#include <thread>

#include "runtime/offset_allocator.h"
#include "support/support.h"

namespace onward::testing {
namespace {

constexpr std::array kLevels = {OptimizationLevel::kNone, OptimizationLevel::kAll};

/// Builds an If that computes `then` or `otherwise` from `captures`.
Expr branch(Builder& b, Value* condition, const Values& captures,
            const std::function<Values(Builder&, const Values&)>& then,
            const std::function<Values(Builder&, const Values&)>& otherwise) {
  std::vector<Facts> facts;
  Values inputs = {condition};
  for (Value* capture : captures) facts.push_back(inputs.emplace_back(capture)->facts);
  std::vector<Subgraph> subgraphs;
  subgraphs.push_back(TestGraph::subgraph("then_branch", facts, then));
  subgraphs.push_back(TestGraph::subgraph("else_branch", facts, otherwise));
  const auto count = static_cast<int>(captures.size());
  return b(b.node("If", inputs, {}, 1, std::move(subgraphs), count)[0]);
}

/// This computes Collatz's sequence from n down to 1, as a Loop around an If, within an If that
/// rejects n < 2.
TEST(ControlFlow, NestedIfAndLoop) {
  const auto step = [](Builder& b, const Values& in) -> Values {
    const Expr n = b(in[2]);
    const Expr next = branch(
        b, n.with("Mod", n.like(2)).with("Equal", n.like(0)), {n, in[3]},
        [](Builder& even, const Values& c) -> Values { return {even(c[0]) / 2}; },
        [](Builder& odd, const Values& c) -> Values { return {odd(c[0]) * odd(c[1]) + 1}; });
    return {next.with("Greater", n.like(1)), next, next};
  };
  const auto sequence = [&](Builder& b, const Values& c) -> Values {
    std::vector<Subgraph> body;
    body.push_back(TestGraph::subgraph(
        "body", {{{DType::kInt64}}, {{DType::kBool}}, c[0]->facts, c[1]->facts}, step));
    const Values inputs = {nullptr, b.constant(Tensor::scalar(true)), c[0], c[1]};
    return {b.node("Loop", inputs, {}, 2, std::move(body), 1)[1]};
  };
  TestGraph g;
  const Expr n = g.input(Tensor::scalar<int64_t>(0), "n");
  g.output(branch(g.b, n.with("Greater", n.like(1)), {n, g.b.integer(3)}, sequence,
                  [](Builder& b, const Values&) -> Values { return {b.ints({})}; }));

  for (const auto level : kLevels) {
    const auto session = g.session({.level = level});
    const auto from = [&](int64_t start) {
      return session->run({{{"n", Tensor::scalar(start)}}})[0].tensor().to_ints();
    };
    EXPECT_EQ(from(6), (Ints{3, 10, 5, 16, 8, 4, 2, 1}));
    EXPECT_EQ(from(1), Ints());
    EXPECT_EQ(from(27).size(), 111);
  }
}

TEST(Variables, AreUpdatedInPlace) {
  TestGraph g;
  const Expr x = g.input(Tensor::of<float>({1, 10}));
  const Expr total = g.b(g.b.graph().add_constant(Tensor::of<float>({100, 200}), "total"));
  g.output(total * 2);  // Reads the old value, and would be folded if that were a constant.
  g.output(total + x, "new_total");
  for (const auto level : kLevels) {
    const auto session = g.session({.level = level, .variables = {{"total", "new_total"}}});
    State state = session->create_state();
    State other = session->create_state();
    session->run(g.feeds(), {}, &state);
    const void* storage = state.get("total").bytes();
    session->run(g.feeds(), {}, &state);
    EXPECT_TRUE(is_close(session->run(g.feeds(), {}, &state)[0].tensor(), {204, 440}, 0));
    EXPECT_TRUE(is_close(state.get("total"), {103, 230}, 0));
    EXPECT_EQ(state.get("total").bytes(), storage);
    EXPECT_TRUE(is_close(other.get("total"), {100, 200}, 0));

    const Tensor snapshot = state.get("total");
    session->run(g.feeds(), {}, &state);
    EXPECT_TRUE(is_close(snapshot, {103, 230}, 0));
    EXPECT_TRUE(fails_with(ErrorCode::kInvalidArgument, "State", [&] { session->run(g.feeds()); }));
  }
}

TEST(Variables, AreNotOverwrittenWhileStillNeeded) {
  TestGraph g;
  const Expr v = g.input(Tensor::of<float>({0}), "v");
  const Expr view = v.unsqueeze({0});
  g.output(v + 1, "next");
  g.output(view * 10);
  const auto session = g.session({.variables = {{"v", "next"}}});
  State state = session->create_state();
  state.set("v", Tensor::of<float>({1}));
  for (const double expected : {10, 20, 30}) {
    EXPECT_TRUE(is_close(session->run({}, {}, &state)[0].tensor(), {expected}, 0));
  }
}

TEST(Variables, GrowWithoutCopying) {
  TestGraph g;
  const Expr cache = g.input(Tensor(DType::kInt64, {0, 8}), "cache");
  g.output(g.b.concat({cache, g.input(Tensor(DType::kInt64, {1, 8}), "row")}), "grown");
  const auto session = g.session({.variables = {{"cache", "grown"}}});
  State state = session->create_state();
  state.set("cache", Tensor(DType::kInt64, {0, 8}));
  int moves = 0;
  for (int64_t i = 0; i < 200; ++i) {
    const void* before = state.get("cache").bytes();
    session->run({{{"row", Tensor::of(iota(8 * i, 8 * i + 8), {1, 8})}}}, {}, &state);
    moves += state.get("cache").bytes() != before ? 1 : 0;
  }
  EXPECT_EQ(state.get("cache").to_ints(), iota(0, 1600));
  EXPECT_LE(moves, 8);
}

TEST(Plans, FollowShapesThatDependOnData) {
  TestGraph g;
  const Expr x = g.input(Tensor::of<int64_t>({0}), "x");
  g.output(g.b.op("Range", {g.b.integer(0), x.reduce("ReduceSum", {0}, false), g.b.integer(1)}) *
           2);
  const auto session = g.session();
  // More shapes than the cache holds, twice over.
  for (int64_t i = 0; i < 100; ++i) {
    const Tensor y = session->run({{{"x", Tensor::of<int64_t>({i % 50, 1})}}})[0].tensor();
    ASSERT_EQ(y.size(), i % 50 + 1);
    ASSERT_EQ(y.to_ints().back(), 2 * (i % 50));
  }
}

TEST(Plans, AChainOfElementwiseNodesNeedsOneBuffer) {
  TestGraph g;
  const Tensor x = Random().tensor({4096});
  Expr y = g.input(x);
  for (int i = 0; i < 20; ++i) y = y.then("Tanh") + 1;
  g.output(y);
  const auto session = g.session();
  const std::vector<Datum> held = session->run(g.feeds());
  EXPECT_EQ(session->environment().arena(Environment::kHost).idle_bytes(), x.byte_size());
}

TEST(Plans, OffsetsAreReusedAndNeverOverlap) {
  Random random;
  OffsetAllocator allocator;
  std::map<size_t, size_t> live;
  for (int i = 0; i < 2000; ++i) {
    if (live.size() == 8) {
      const auto victim = std::next(live.begin(), random.between(0, 7));
      allocator.release(victim->first, victim->second);
      live.erase(victim);
    }
    const size_t bytes = random.between(1, 1000);
    ASSERT_TRUE(live.emplace(allocator.allocate(bytes), bytes).second);
    size_t end = 0;
    for (const auto& [offset, size] : live) ASSERT_GE(offset, std::exchange(end, offset + size));
  }
  EXPECT_LE(allocator.size(), 16 * 1024);
}

TEST(Session, ManyThreadsRunItAtOnce) {
  Random random;
  TestGraph g;
  g.output(
      g.input(random.tensor({1, 64}), "x").with("MatMul", g.b.constant(random.tensor({64, 300}))));
  const auto session = g.session({.threads = 2});
  std::vector<std::pair<Tensor, Tensor>> cases;
  for (int64_t rows = 1; rows < 60; ++rows) {
    const Tensor x = random.tensor({rows, 64});
    cases.emplace_back(x, session->run({{{"x", x}}})[0].tensor());
  }
  std::vector<std::jthread> callers(4);
  for (auto& caller : callers) {
    caller = std::jthread([&] {
      for (const auto& [x, y] : cases) EXPECT_TRUE(session->run({{{"x", x}}})[0].tensor() == y);
    });
  }
}

TEST(Session, StopsWhenAsked) {
  TestGraph g;
  g.output(g.input(Tensor::of<float>({1})) + 1);
  const std::atomic<bool> terminate = true;
  EXPECT_TRUE(fails_with(ErrorCode::kFail, "stopped",
                         [&] { g.session()->run(g.feeds(), {.terminate = &terminate}); }));
}

}  // namespace
}  // namespace onward::testing
