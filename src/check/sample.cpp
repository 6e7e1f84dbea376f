#include "check/sample.h"

#include <cmath>

#include "base/hash.h"
#include "ops/registry.h"

namespace onward::check {

Sample::Sample(DType dtype, bool is_full_size)
    : graph_(std::make_unique<Graph>(standard_ops())),
      is_full_size_(is_full_size),
      dtype(dtype),
      b(*graph_) {}

Tensor Sample::random(const Shape& shape, double low, double high, DType of) {
  const Tensor numbers(DType::kFloat32, shape);
  const uint64_t stream = ++draws_;
  uint64_t index = 0;
  for (float& number : numbers.span<float>()) {
    const double drawn = low + (high - low) * to_unit_interval(mix(stream, index++));
    number = static_cast<float>(is_float(of) ? drawn : std::floor(drawn));
  }
  return numbers.cast(of);
}

Expr Sample::feed(const Tensor& value) {
  const std::string& name = feeds_.emplace_back(text("input {}", feeds_.size()), value).first;
  return b(graph_->add_input(name, {{value.dtype()}, to_dims(value.shape())}));
}

Expr Sample::input(const Shape& shape, double low, double high, std::optional<DType> of) {
  return feed(random(shape, low, high, of.value_or(dtype)));
}

Expr Sample::integers(const Shape& shape, int64_t low, int64_t high, DType of) {
  return input(shape, static_cast<double>(low), static_cast<double>(high), of);
}

Expr Sample::weights(const Shape& shape, double limit) {
  return b.constant(random(shape, -limit, limit, dtype));
}

Expr Sample::variable(const Tensor& initial) {
  const std::string& name =
      variables_.emplace_back(text("variable {}", variables_.size()), initial).first;
  return b(graph_->add_input(name, {{initial.dtype()}, to_dims(initial.shape())}));
}

void Sample::update(Value* variable, Value* value) {
  updated_.resize(graph_->outputs().size());
  updated_.push_back(variable->name);
  graph_->add_output(value);
}

void Sample::output(const Values& values) {
  for (Value* value : values) graph_->add_output(value);
}

Model Sample::model(SessionConfig& config) const {
  Model model = Model::of(clone(*graph_));
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    model.outputs[i].name = text("output {}", i);
    if (i < updated_.size() && !updated_[i].empty())
      config.variables.push_back({updated_[i], model.outputs[i].name});
  }
  return model;
}

std::vector<Feed> Sample::feeds() const {
  std::vector<Feed> feeds;
  feeds.reserve(feeds_.size());
  for (const auto& [name, value] : feeds_) feeds.push_back({name, value});
  return feeds;
}

State Sample::state() const {
  State state;
  for (const auto& [name, value] : variables_) state.set(name, value.clone());
  return state;
}

}  // namespace onward::check
