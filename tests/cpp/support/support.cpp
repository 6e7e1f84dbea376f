#include "support/support.h"

#include <cmath>
#include <iostream>

#include "ops/registry.h"

namespace onward::testing {

Random::Random() {
  const char* given = std::getenv("ONWARD_TEST_SEED");
  const uint64_t seed = given != nullptr ? std::stoull(given) : std::random_device()();
  std::cout << "ONWARD_TEST_SEED=" << seed << "\n";
  engine_.seed(seed);
}

int64_t Random::between(int64_t low, int64_t high) {
  return std::uniform_int_distribution<int64_t>(low, high)(engine_);
}

int64_t Random::awkward(int64_t limit) {
  if (between(0, 3) == 0) return between(1, limit);
  const int64_t size = pick({1, 4, 6, 8, 16, 64}) * between(1, 3) + between(-1, 1);
  return size >= 1 && size <= limit ? size : between(1, limit);
}

Tensor Random::tensor(const Shape& shape, float limit) {
  Tensor result(DType::kFloat32, shape);
  std::uniform_real_distribution<float> distribution(-limit, limit);
  for (float& x : result.span<float>()) x = distribution(engine_);
  return result;
}

TestGraph::TestGraph() : graph_(std::make_unique<Graph>(standard_ops())), b(*graph_) {}

Expr TestGraph::input(Tensor value, std::string name) {
  if (name.empty()) name = text("x{}", feeds_.size());
  Value* input = graph_->add_input(name, {{value.dtype()}, unknown_dims(value.rank())});
  feeds_.emplace_back(std::move(name), std::move(value));
  return b(input);
}

void TestGraph::output(Value* value, std::string name) {
  output_names_.push_back(name.empty() ? text("y{}", output_names_.size()) : std::move(name));
  graph_->add_output(value);
}

Subgraph TestGraph::subgraph(std::string name, const std::vector<Facts>& inputs,
                             const std::function<Values(Builder&, const Values&)>& body) {
  auto graph = std::make_unique<Graph>(standard_ops(), true);
  for (const Facts& facts : inputs) graph->add_input({}, {facts.type});
  Builder inner(*graph);
  for (Value* result : body(inner, graph->inputs())) graph->add_output(result);
  return {std::move(name), std::move(graph)};
}

Model TestGraph::model() const {
  Model model = Model::of(clone(*graph_));
  for (size_t i = 0; i < output_names_.size(); ++i) model.outputs[i].name = output_names_[i];
  return model;
}

std::unique_ptr<Session> TestGraph::session(SessionConfig config) const {
  if (config.providers.empty()) config.providers = {cpu::make_provider()};
  return std::make_unique<Session>(model(), std::move(config));
}

std::vector<Feed> TestGraph::feeds() const {
  std::vector<Feed> feeds;
  feeds.reserve(feeds_.size());
  for (const auto& [name, value] : feeds_) feeds.push_back({name, value});
  return feeds;
}

std::vector<Tensor> TestGraph::run(SessionConfig config) const {
  return tensors_of(session(std::move(config))->run(feeds()));
}

std::vector<Tensor> tensors_of(const std::vector<Datum>& results) {
  std::vector<Tensor> tensors;
  tensors.reserve(results.size());
  for (const Datum& result : results) tensors.push_back(result.tensor());
  return tensors;
}

std::string ops_of(const Graph& graph) {
  Strings names;
  for (const Node& node : graph.nodes()) names.emplace_back(node.op().short_name());
  return join(names, " ");
}

::testing::AssertionResult is_close(const Tensor& actual, const std::vector<double>& expected,
                                    double tolerance, double floor) {
  const std::vector<double> values = actual.to_doubles();
  if (values.size() != expected.size()) {
    return ::testing::AssertionFailure()
           << text("expected {} elements, got shape {}", expected.size(), actual.shape());
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const double want = expected[i];
    const double got = values[i];
    const bool agrees = std::isfinite(want)
                            ? std::abs(got - want) <= tolerance * std::max(floor, std::abs(want))
                            : got == want || (std::isnan(got) && std::isnan(want));
    if (!agrees) {
      return ::testing::AssertionFailure()
             << text("element {} of shape {} is {}, not {}", i, actual.shape(), got, want);
    }
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult fails_with(ErrorCode code, std::string_view part,
                                      const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.code() == code && std::string_view(error.what()).find(part) != std::string::npos) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure()
           << "it threw code " << static_cast<int>(error.code()) << ": " << error.what();
  }
  return ::testing::AssertionFailure() << "it threw nothing";
}

}  // namespace onward::testing
