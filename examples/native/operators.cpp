// A library of operators. From Python:
//
//   options.register_custom_ops_library("libexample_operators.so")

#include <cmath>
#include <onward/operator.hpp>

namespace {

/// Computes x + sin(frequency * x)^2 / frequency, the activation of neural vocoders.
void snake(const onward::Call& call) {
  const auto x = call.input<float>(0);
  const auto y = call.output<float>(0, x.shape());
  const float frequency = call.attribute("frequency", 1.0F);
  if (frequency == 0) throw std::invalid_argument("expected a frequency other than 0");
  call.parallel_for(x.size(), 30, [&](size_t begin, size_t end) {
    for (size_t i = begin; i < end; ++i) {
      const float wave = std::sin(frequency * x[i]);
      y[i] = x[i] + wave * wave / frequency;
    }
  });
}

/// Finds the positions of the numbers above a threshold. The output's size depends on the data.
void above(const onward::Call& call) {
  const auto x = call.input<float>(0);
  const float threshold = call.attribute("threshold", 0.0F);
  std::vector<int64_t> places;
  for (size_t i = 0; i < x.size(); ++i) {
    if (x[i] > threshold) places.push_back(static_cast<int64_t>(i));
  }
  const auto y = call.output<int64_t>(0, {static_cast<int64_t>(places.size())});
  std::copy(places.begin(), places.end(), y.begin());
}

}  // namespace

ONWARD_OPERATORS({"com.example", "Snake", snake, true},
                 {"com.example", "Above", above, false, {ONWARD_INT64}})
