// Softmax and LogSoftmax.

#include "providers/gpu/kernels/reduction/rows.h"

namespace onward::gpu {
namespace {

/// The largest terms, which are 1, are counted apart, so that they do not absorb the small ones.
Launch softmax(Setup& s, const Gpu& gpu) {
  const int64_t axis = resolve_axis(s.node.integer("axis"), s.rank());
  const int64_t length = s.shape()[axis];
  const int64_t inner = product(s.shape(), axis + 1);
  s.allow_in_place(0);
  return for_rows(gpu.task("softmax")
                      .reads("x", input(s))
                      .writes("y", output(s))
                      .index("inner", inner)
                      .define("IS_LOG", s.node.is("LogSoftmax") ? 1 : 0),
                  {s.size() / length, length, inner == 1}, s.dtype(), R"(
    const idx origin = row / inner * row_length * inner + row % inner;
    sum_t top = MINUS_INFINITY;
    EACH(j) top = LARGER(top, x(origin + j * inner));
    SHARE(top, LARGER);
    sum_t rest = 0;
    sum_t ties = 0;
    EACH(j) {
      const sum_t shifted = x(origin + j * inner) - top;
      if (IS_LOG && shifted == 0) ties += 1;
      else rest += exp(shifted);
    }
    SHARE(rest, PLUS);
    #if IS_LOG
    SHARE(ties, PLUS);
    rest = log1p(rest + (ties - 1));
    #endif
    EACH(j) {
      const sum_t shifted = x(origin + j * inner) - top;
      set_y(origin + j * inner, IS_LOG ? shifted - rest : exp(shifted) / rest);
    }
  )");
}

}  // namespace

void add_softmax(KernelTable& table) {
  for (const char* op : {"Softmax", "LogSoftmax"})
    table.add(op, KernelTable::Work::kComputes, softmax);
}

}  // namespace onward::gpu
