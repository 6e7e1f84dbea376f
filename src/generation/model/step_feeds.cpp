#include "generation/model/step_feeds.h"

#include "generation/model/step_layout.h"

namespace onward::generation {

void Feeds::add(std::string_view name, FunctionRef<Tensor()> make) {
  if (!session_.has_input(name)) return;
  const Port& port = session_.inputs()[session_.input_index(name)];
  feeds_.push_back({port.name, make().cast(port.type.dtype)});
}

void Feeds::add(std::string_view name, const Shape& shape,
                FunctionRef<int64_t(int64_t, int64_t)> number) {
  add(name, [&] {
    Tensor tensor(DType::kInt64, shape);
    const int64_t columns = product(shape, 1);
    for (int64_t row = 0; row < shape[0]; ++row) {
      for (int64_t i = 0; i < columns; ++i)
        tensor.data<int64_t>()[row * columns + i] = number(row, i);
    }
    return tensor;
  });
}

void Feeds::add_context(const Config& config, bool is_long) {
  add(kContextInput, [&] { return Tensor::scalar(is_long ? 2 * config.short_context + 2 : 0); });
}

}  // namespace onward::generation
