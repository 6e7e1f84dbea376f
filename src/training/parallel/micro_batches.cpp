#include "training/parallel/micro_batches.h"

#include "base/hash.h"
#include "training/losses.h"

namespace onward::training {
namespace {

/// Returns the size of the first axis, or -1 if there is none.
int64_t rows_of(const Datum& value) {
  return value.is_tensor() && value.tensor().rank() > 0 ? value.tensor().shape()[0] : -1;
}

int64_t rows_of(std::span<const Feed> batch, const std::vector<Port>& ports) {
  for (const Port& port : ports) {
    const auto feed = std::ranges::find(batch, port.name, &Feed::name);
    if (feed != batch.end() && rows_of(feed->value) >= 0) return rows_of(feed->value);
  }
  return 1;
}

/// Labels may have several rows for each example.
Datum part_of(const Feed& feed, const Port& port, int64_t rows, int64_t begin, int64_t end) {
  const int64_t own = rows_of(feed.value);
  if (end - begin == rows || own <= 0 || (feed.name == kLabels ? own % rows != 0 : own != rows))
    return feed.value;
  const Tensor& whole = feed.value.tensor();
  Shape shape = whole.shape();
  shape[0] = own / rows * (end - begin);
  if (!port.accepts(shape) && port.accepts(whole.shape())) {
    fail(ErrorCode::kInvalidArgument,
         "the input '{}' has the shape {}, so a micro-batch cannot be {}; give that many rows for "
         "each micro-batch, or export the model with an open first axis",
         port.name, port.shape_text(), shape);
  }
  return whole.part(whole.size() / rows * begin, shape);
}

}  // namespace

std::vector<MicroBatch> split_batch(std::span<const Feed> batch, const std::vector<Port>& ports,
                                    int64_t count) {
  const int64_t rows = rows_of(batch, ports);
  count = std::min(count, rows);
  std::vector<MicroBatch> parts;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t begin = rows * i / count;
    MicroBatch& part = parts.emplace_back(MicroBatch{{}, rows * (i + 1) / count - begin});
    for (const Feed& feed : batch) {
      const Port& port = *std::ranges::find(ports, feed.name, &Port::name);
      part.feeds.push_back({feed.name, part_of(feed, port, rows, begin, begin + part.rows)});
    }
  }
  return parts;
}

Datum join_parts(const std::vector<Datum>& values, const std::vector<MicroBatch>& parts) {
  if (values.size() == 1) return values[0];
  require(values[0].is_tensor(),
          "only tensors can be put together from micro-batches; use just one");
  const Tensor& first = values[0].tensor();
  if (first.rank() == 0) {
    double sum = 0;
    double rows = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      sum += values[i].tensor().to_double() * static_cast<double>(parts[i].rows);
      rows += static_cast<double>(parts[i].rows);
    }
    return Tensor::scalar(sum / rows).cast(first.dtype());
  }
  Shape shape = first.shape();
  shape[0] = 0;
  for (const Datum& value : values) {
    const Shape& own = value.tensor().shape();
    require(std::ranges::equal(std::span(own).subspan(1), std::span(shape).subspan(1)),
            "an output has the shapes {} and {} in two micro-batches, which cannot be joined; use "
            "just one",
            first.shape(), own);
    shape[0] += own[0];
  }
  const Tensor whole(first.dtype(), shape);
  int64_t at = 0;
  for (const Datum& value : values) {
    whole.part(at, value.tensor().shape()).copy_from(value.tensor());
    at += value.tensor().size();
  }
  return whole;
}

uint64_t hash_of(std::span<const Feed> batch) {
  uint64_t sum = 0;
  for (const auto& [name, value] : batch) {
    if (!value.is_tensor() || value.tensor().dtype() == DType::kString) continue;
    const Tensor tensor = value.tensor().on_host();
    sum += mix(mix(0, text("{}{}", name, tensor.shape())),
               {reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()});
  }
  return sum;
}

}  // namespace onward::training
