#pragma once

#include "reference.h"
#include "support.h"

namespace onward::testing {

/// Runs each test once for every instruction set that this machine has.
class EachIsa : public ::testing::TestWithParam<size_t> {
 public:
  static auto all() { return ::testing::Range<size_t>(0, cpu::available_isas().size()); }
  static std::string name(const ::testing::TestParamInfo<size_t>& test) {
    return std::string(cpu::available_isas()[test.param].name);
  }

 protected:
  /// Checks `result` against `expected`, and that the number of threads changes no bit of it.
  void check(TestGraph& g, Value* result, const reference::Array& expected, double tolerance,
             double floor = 1) {
    g.output(result);
    const Tensor actual = g.run({.providers = {provider_}, .threads = 1})[0];
    ASSERT_EQ(actual.shape(), expected.shape);
    ASSERT_TRUE(is_close(actual, expected.values, tolerance, floor));
    ASSERT_TRUE(g.run({.providers = {provider_}, .threads = 3})[0] == actual);
  }

  Random random;

 private:
  std::shared_ptr<const Provider> provider_ = cpu::make_provider(cpu::available_isas()[GetParam()]);
};

}  // namespace onward::testing
