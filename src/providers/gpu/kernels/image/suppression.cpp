// NonMaxSuppression. The boxes and scores stay on the device, and only the kept boxes' numbers come
// to the host, which needs their count.

#include "providers/gpu/kernels/table.h"
#include "providers/gpu/lowering/private_ops.h"

namespace onward::gpu {
namespace {

/// A group takes one class of one image. In each trip it keeps the best box that is left, and drops
/// those that overlap it. Each thread looks after its own boxes.
Launch keep_boxes(Setup& s, const Gpu& gpu) {
  const Shape scores = s.shape(1);
  const int64_t format = s.node.integer("center_point_box");
  require(format == 0 || format == 1, "expected 'center_point_box' to be 0 or 1, got {}", format);
  for (const size_t i : {3, 4})
    require(!s.has(i) || s.size(i) == 1, "expected each threshold to be one number, got {}",
            s.has(i) ? s.size(i) : 1);
  return gpu.task("keep_boxes")
      .reads("boxes", input(s))
      .reads("scores", input(s, 1))
      .reads_if_given("overlap", s, 3)
      .reads_if_given("least", s, 4)
      .writes("is_left", scratch(s, DType::kBool, s.size(1)))
      .writes("y", output(s))
      .index("classes", scores[1])
      .index("count", scores[2])
      .index("most", s.out_shape()[2])
      .define("IS_CENTRED", format)
      .define("OVERLAP", s.has(3) ? "(boxes_t)overlap(0)" : "0")
      .define("IS_CANDIDATE(score)", s.has(4) ? "((score) > least(0))" : "((score) == (score))")
      .may_fail(s.node, "expected the IoU threshold to be from 0 to 1")
      .in_groups(scores[0] * scores[1], R"(
        LOCAL idx leaders[GROUP];
        const idx line = GROUP_INDEX * count;
        #define NUMBER(box, k) boxes((GROUP_INDEX / classes * count + (box)) * 4 + (k))
        #define LOW(box, k) (IS_CENTRED ? NUMBER(box, k) - NUMBER(box, k + 2) / 2 : MIN(NUMBER(box, k), NUMBER(box, k + 2)))
        #define HIGH(box, k) (IS_CENTRED ? NUMBER(box, k) + NUMBER(box, k + 2) / 2 : MAX(NUMBER(box, k), NUMBER(box, k + 2)))
        #define AREA(box) ((HIGH(box, 0) - LOW(box, 0)) * (HIGH(box, 1) - LOW(box, 1)))
        #define SHARED_SIDE(a, b, k) (MIN(HIGH(a, k), HIGH(b, k)) - MAX(LOW(a, k), LOW(b, k)))
        #define BETTER(a, b) ((a) < 0 ? (b) : (b) < 0 || scores(line + (a)) > scores(line + (b)) || \
            (scores(line + (a)) == scores(line + (b)) && (a) < (b)) ? (a) : (b))
        if (THREAD == 0 && !(OVERLAP >= 0 && OVERLAP <= 1)) FAIL(0);
        for (idx box = THREAD; box < count; box += GROUP) set_is_left(line + box, IS_CANDIDATE(scores(line + box)));

        idx kept = 0;
        for (idx best = -1; kept < most && (kept == 0 || best >= 0); ++kept) {
          idx own = -1;
          for (idx box = THREAD; box < count; box += GROUP) {
            if (!is_left(line + box)) continue;
            int is_hidden = box == best;
            if (best >= 0 && SHARED_SIDE(box, best, 0) > 0 && SHARED_SIDE(box, best, 1) > 0) {
              const boxes_t common = SHARED_SIDE(box, best, 0) * SHARED_SIDE(box, best, 1);
              is_hidden |= common / (AREA(box) + AREA(best) - common) > OVERLAP;
            }
            if (is_hidden) set_is_left(line + box, 0);
            else own = BETTER(own, box);
          }
          BARRIER;
          leaders[THREAD] = own;
          for (int gap = GROUP / 2; gap > 0; gap /= 2) {
            BARRIER;
            if (THREAD < gap) leaders[THREAD] = BETTER(leaders[THREAD], leaders[THREAD + gap]);
          }
          BARRIER;
          best = leaders[0];
          if (THREAD == 0) set_y(GROUP_INDEX * most + kept, best);
        }
        for (idx rest = kept + THREAD; rest < most; rest += GROUP) set_y(GROUP_INDEX * most + rest, -1);
      )");
}

std::vector<Datum> list_boxes(const DynamicCall& call) {
  const Tensor& kept = call.tensor(0);
  const Shape& shape = kept.shape();
  Ints selected;
  for (int64_t i = 0; i < kept.size(); ++i) {
    if (const int64_t box = kept.data<int64_t>()[i]; box >= 0)
      selected.insert(selected.end(), {i / shape[2] / shape[1], i / shape[2] % shape[1], box});
  }
  return {Tensor::of(selected, {std::ssize(selected) / 3, 3})};
}

}  // namespace

void add_suppression(KernelTable& table) {
  using enum KernelTable::Work;
  table.add_lowered("NonMaxSuppression", kComputes, [](const Node& node) {
    return node.input(0)->rank() == 3 && node.input(1)->rank() == 3;
  });
  table.add(kKeepBoxes, kComputes, keep_boxes);
  table.add_factory(kListBoxes, kMoves,
                    [](const Node&) { return Kernel{.run_dynamic = list_boxes}; });
}

}  // namespace onward::gpu
