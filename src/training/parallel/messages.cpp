#include "training/parallel/messages.h"

#include <cstring>

#include "base/error.h"

namespace onward::training {
namespace {

int64_t padded(size_t bytes) { return round_up(static_cast<int64_t>(bytes), Device::kAlignment); }

}  // namespace

// The head is its own length, and then each tensor's type, rank and shape. The contents follow.
Tensor pack(std::span<const Datum> tensors) {
  Ints head = {0};
  int64_t bytes = 0;
  for (const Datum& each : tensors) {
    require(each.is_tensor() && each.tensor().dtype() != DType::kString,
            "only tensors of numbers can pass between stages; use no pipeline for this output");
    const Tensor& tensor = each.tensor();
    head.insert(head.end(), {static_cast<int64_t>(tensor.dtype()), tensor.rank()});
    head.insert(head.end(), tensor.shape().begin(), tensor.shape().end());
    bytes += padded(tensor.byte_size());
  }
  head[0] = std::ssize(head);
  const size_t head_bytes = head.size() * sizeof(int64_t);
  Tensor message(DType::kUInt8, {padded(head_bytes) + bytes});
  std::byte* next = message.bytes();
  const auto append = [&](const void* source, size_t count) {
    std::fill(std::copy_n(static_cast<const std::byte*>(source), count, next), next + padded(count),
              std::byte{0});
    next += padded(count);
  };
  append(head.data(), head_bytes);
  for (const Datum& each : tensors) append(each.tensor().bytes(), each.tensor().byte_size());
  return message;
}

std::vector<Datum> unpack(const Tensor& message) {
  const int64_t* head = message.data<int64_t>();
  size_t offset = padded(head[0] * sizeof(int64_t));
  std::vector<Datum> tensors;
  for (const int64_t* next = head + 1; next < head + head[0]; next += 2 + next[1]) {
    const Tensor tensor(static_cast<DType>(next[0]), Shape(next + 2, next + 2 + next[1]),
                        message.buffer(), offset);
    offset += padded(tensor.byte_size());
    tensors.emplace_back(tensor);
  }
  return tensors;
}

}  // namespace onward::training
