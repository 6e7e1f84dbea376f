#include "providers/dml/kernels/attention/write_rows.h"

#include "runtime/run.h"

namespace onward::dml {

Launch write_rows(Setup& s, DmlDevice& device) {
  s.allow_in_place(0);
  s.write_only_spare_parts();
  const size_t row_bytes = product(s.shape(), 2) * size_of(s.dtype());
  return [&device, row_bytes, pool_bytes = s.size() * size_of(s.dtype()),
          rows = s.size(2)](const Call& call) {
    Stream& stream = call.run().stream(device);
    if (call.output() != call.input(0))
      stream.copy({call.output()}, {call.input(0)}, pool_bytes, 1);
    const auto* slots = call.in<int64_t>(2);
    for (int64_t begin = 0, end = 0; begin < rows; begin = end) {
      do {
        ++end;
      } while (end < rows && slots[end] == slots[end - 1] + 1);
      stream.copy({call.output() + slots[begin] * row_bytes}, {call.input(1) + begin * row_bytes},
                  (end - begin) * row_bytes, 1);
    }
  };
}

}  // namespace onward::dml
