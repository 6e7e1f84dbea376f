// Graphs that are split between providers.

#include "support/opaque_provider.h"
#include "support/support.h"

namespace onward::testing {
namespace {

TEST(Providers, ASplitGraphCopiesOnlyAtItsBorders) {
  Random random;
  TestGraph g;
  const Expr x = g.input(random.tensor({6, 8}));
  // The opaque provider fuses these.
  const Expr first = x * g.b.constant(random.tensor({6, 8})) + x;
  const Expr flat = first.reshape_to(g.b.concat({x.dim(0) * x.dim(1)}));  // Moves nothing.
  const Expr middle = (flat * flat).then("Tanh");  // The Tanh falls to the CPU.
  g.output(middle + flat);                         // This is the opaque provider's again.
  const Tensor expected = g.run()[0];

  for (const bool memory_pattern : {true, false}) {
    OpaqueCounts counts;
    auto session = g.session({.providers = {make_opaque_provider(counts, {memory_pattern, false}),
                                            cpu::make_provider()}});
    EXPECT_EQ(counts.uploads.exchange(0), 1);  // The weights are uploaded once.
    for (int run = 1; run <= 3; ++run) {
      EXPECT_TRUE(session->run(g.feeds())[0].tensor() == expected);
      EXPECT_EQ(counts.launches, 3 * run);
      EXPECT_EQ(counts.uploads, 2 * run);
      EXPECT_EQ(counts.downloads, 2 * run);
    }
    Profile profile;
    session->run(g.feeds(), {.profile = &profile});
    EXPECT_EQ(profile.events[1].op + " on " + profile.events[1].provider,
              "MulAdd on OpaqueExecutionProvider");
    session.reset();
    EXPECT_EQ(counts.live_buffers, 0);
  }
}

TEST(Providers, AVariableStaysOnItsDevice) {
  OpaqueCounts counts;
  TestGraph g;
  g.output(g.input(Tensor::of<float>({0, 0}), "v") * 2, "next");
  const auto session = g.session({.providers = {make_opaque_provider(counts), cpu::make_provider()},
                                  .variables = {{"v", "next"}}});
  State state = session->create_state();
  state.set("v", Tensor::of<float>({1, 3}));
  session->run({}, {}, &state);
  const void* handle = state.get("v").address().handle;
  counts.uploads = 0;
  for (int i = 0; i < 3; ++i) session->run({}, {}, &state);
  EXPECT_EQ(counts.uploads + counts.downloads, 0);
  EXPECT_EQ(state.get("v").address().handle, handle);
  EXPECT_TRUE(is_close(state.get("v").copy_to(host_device()), {16, 48}, 0));
}

TEST(Providers, ACompositeIsTakenApartOnlyForOneThatClaimsAllItsParts) {
  OpaqueCounts counts;
  TestGraph g;
  const Expr x = g.input(Tensor::of<float>({1, 2}));
  g.output(g.b.op("Sum", {x, x, x}).then("Swish"));  // A Swish's Mul is not worth the copies.
  SessionConfig config = {{make_opaque_provider(counts), cpu::make_provider()}};
  const auto session = g.session(config);
  Strings lines;
  for (const Placement& each : session->placements())
    lines.push_back(each.op + " " + each.provider.front());
  EXPECT_EQ(join(lines), "Add O, Add O, Swish C");
  config.strict_providers = true;
  EXPECT_TRUE(fails_with(ErrorCode::kNotImplemented, "does not claim this Swish",
                         [&] { g.session(config); }));
}

TEST(Providers, InputsAndOutputsMayStayOnADevice) {
  OpaqueCounts counts;
  const auto opaque = make_opaque_provider(counts);
  TestGraph g;
  const Expr x = g.input(Tensor::of<float>({1, 2}), "x");
  g.output((x * x).reshape({2, 1}));
  g.output(x);
  const auto session = g.session({{opaque, cpu::make_provider()}});
  const std::array feeds = {Feed{"x", Tensor::of<float>({3, 4}).copy_to(opaque->device())}};
  const auto results =
      tensors_of(session->run(feeds, {.output_devices = {opaque->device(), nullptr}}));
  // The first is the test's own. The copy of x is this device's way to copy within itself.
  EXPECT_EQ(counts.uploads, 2);
  EXPECT_EQ(counts.downloads, 1);
  EXPECT_FALSE(results[1].address() == feeds[0].value.tensor().address());
  EXPECT_TRUE(is_close(results[0].on_host(), {9, 16}, 0));
  EXPECT_TRUE(is_close(results[1].on_host(), {3, 4}, 0));
}

TEST(Providers, AKernelWritesATargetOnItsDeviceIfThatIsAlignedAndApartFromTheInputs) {
  OpaqueCounts counts;
  const auto opaque = make_opaque_provider(counts);
  TestGraph g;
  const Expr x = g.input(Tensor::of<float>({0, 0}), "x");
  g.output(x * x);
  const auto session = g.session({{opaque, cpu::make_provider()}});
  // This device copies within itself through the host, so each copy counts as a download.
  const auto copies_for = [&](int64_t first) {
    const Tensor memory = Tensor::zeros(DType::kFloat32, {32}).copy_to(opaque->device());
    const std::array feeds = {Feed{"x", memory.part(0, {2})}};
    feeds[0].value.tensor().copy_from(Tensor::of<float>({3, 4}));
    const std::array targets = {Target{0, memory.part(first, {2})}};
    counts.downloads = 0;
    session->run(feeds, {}, nullptr, targets);
    const int copies = counts.downloads;
    EXPECT_TRUE(is_close(targets[0].tensor.on_host(), {9, 16}, 0));
    return copies;
  };
  EXPECT_EQ(copies_for(16), 0);
  EXPECT_EQ(copies_for(2), 1);
  EXPECT_EQ(copies_for(0), 1);
}

TEST(Providers, AVariableNeverLiesInATarget) {
  TestGraph g;
  const Expr next = g.input(Tensor::of<float>({0, 0}), "v") * 2;
  g.output(next, "next");
  g.output(next.reshape({1, 2}));
  const auto session = g.session({.variables = {{"v", "next"}}});
  State state = session->create_state();
  state.set("v", Tensor::of<float>({1, 3}));
  const std::array targets = {Target{0, Tensor::zeros(DType::kFloat32, {1, 2})}};
  session->run({}, {}, &state, targets);
  EXPECT_TRUE(is_close(targets[0].tensor, {2, 6}, 0));
  targets[0].tensor.data<float>()[0] = 9;
  EXPECT_TRUE(is_close(state.get("v"), {2, 6}, 0));
}

TEST(Providers, ALoopsBodyIsSplitToo) {
  OpaqueCounts counts;
  TestGraph g;
  const Expr x = g.input(Tensor::of<float>({-1, 2}));
  std::vector<Subgraph> body;
  body.push_back(TestGraph::subgraph("body", {{{DType::kInt64}}, {{DType::kBool}}, x->facts},
                                     [](Builder& b, const Values& in) -> Values {
                                       return {in[1], b(in[2]).then("Abs") * 3};
                                     }));
  g.output(g.b.node("Loop", {g.b.integer(4), nullptr, x}, {}, 1, std::move(body))[0]);
  const Tensor y = g.run({.providers = {make_opaque_provider(counts), cpu::make_provider()}})[0];
  EXPECT_TRUE(is_close(y, {81, 162}, 0));
  EXPECT_EQ(counts.launches, 4);
}

}  // namespace
}  // namespace onward::testing
