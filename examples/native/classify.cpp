// As classify.c, but the model's Softmax is replaced by an operator of our own, which is surer of
// itself.
//
//   ./classify_cpp model.onnx 5.1 3.5 1.4 0.2

#include <algorithm>
#include <iostream>
#include <onward/onward.hpp>

namespace {

void winner_takes_all(const onward::Call& call) {
  const auto x = call.input<float>(0);
  const auto y = call.output<float>(0, x.shape());
  const float* best = std::max_element(x.begin(), x.end());
  for (size_t i = 0; i < x.size(); ++i) y[i] = &x[i] == best ? 1 : 0;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "usage: " << argv[0] << " MODEL NUMBER...\n";
    return 2;
  }
  std::vector<float> numbers;
  for (int i = 2; i < argc; ++i) numbers.push_back(std::stof(argv[i]));

  onward::Options options;
  options.threads(1)
      .add_operator({"com.example", "WinnerTakesAll", winner_takes_all, true})
      .add_rewrite("Softmax(x, axis=any)", "com.example.WinnerTakesAll(x)");
  const onward::Session session(argv[1], options);

  const auto row = onward::Value::borrow(numbers.data(), numbers.size(), {1, argc - 2});
  const std::vector<onward::Value> outputs = session.run({{session.inputs().at(0).name, row}});
  for (const float number : outputs.at(0).array<float>()) std::cout << number << "\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
