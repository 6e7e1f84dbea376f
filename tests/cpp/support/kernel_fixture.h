#pragma once

#include "support/reference.h"
#include "support/support.h"

namespace onward::testing {

/// Runs each test once for every instruction set that this machine has.
class EachIsa : public ::testing::TestWithParam<size_t> {
 public:
  static auto all() { return ::testing::Range<size_t>(0, cpu::available_isas().size()); }
  static std::string name(const ::testing::TestParamInfo<size_t>& test) {
    return std::string(cpu::available_isas()[test.param].name);
  }

 protected:
  SessionConfig config(int threads, OptimizationLevel level = OptimizationLevel::kAll) const {
    return {.providers = {provider_}, .level = level, .threads = threads, .precision = precision};
  }

  /// Checks `result` against `expected`, and that the number of threads changes no bit of it.
  void check(TestGraph& g, Value* result, const reference::Array& expected, double tolerance,
             double floor = 1) {
    g.output(result);
    checked_ = g.session(config(1));
    const Tensor actual = checked_->run(g.feeds())[0].tensor();
    ASSERT_EQ(actual.shape(), expected.shape);
    ASSERT_TRUE(is_close(actual, expected.values, tolerance, floor));
    ASSERT_TRUE(g.run(config(static_cast<int>(random.pick({2, 3, 8}))))[0] == actual);
  }

  /// Checks a graph in float32 against the same in float64, which runs through its decompositions.
  /// `build` gets a graph, and the type for its floats.
  void check_in_float32(const std::function<Expr(TestGraph&, DType)>& build, double tolerance) {
    TestGraph exact;
    exact.output(build(exact, DType::kFloat64));
    const Tensor expected = exact.run()[0];
    TestGraph g;
    check(g, build(g, DType::kFloat32), reference::Array(expected), tolerance);
  }

  /// Adds an input whose shape is known when the graph loads.
  static Expr fixed(TestGraph& g, const Tensor& tensor, DType dtype) {
    const Expr x = g.input(tensor.cast(dtype));
    x->facts.shape = to_dims(tensor.shape());
    return x;
  }

  Shape random_shape() {
    Shape shape(random.between(1, 4));
    for (int64_t& dim : shape) dim = random.awkward(6);
    shape[random.between(0, std::ssize(shape) - 1)] = random.awkward(200);
    return shape;
  }

  // These say what the last check ran.

  std::string ops() const { return ops_of(checked_->graph()); }
  int64_t count_nodes(FunctionRef<bool(const Node&)> matches) const {
    return std::ranges::count_if(checked_->graph().nodes(), matches);
  }

  bool has_bf16() const { return provider_->features().bf16_products; }

  Precision precision = Precision::kFloat32;
  Random random;

 private:
  std::shared_ptr<const Provider> provider_ = cpu::make_provider(cpu::available_isas()[GetParam()]);
  std::unique_ptr<Session> checked_;
};

}  // namespace onward::testing
