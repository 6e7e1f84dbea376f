#include "providers/gpu/kernels/attention/library_attention.h"

#include <bit>

#include "providers/gpu/device/warps.h"
#include "providers/gpu/kernels/libraries.h"

namespace onward::gpu {
namespace {

/// A padded bias may have this many elements.
constexpr int64_t kLargestBias = int64_t{1} << 28;

int64_t batch_bucket(int64_t batch) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(batch)); }

/// The buckets are 64, 128, 192, 256, 384, 512, 768 and so on.
int64_t length_bucket(int64_t length) {
  return round_up(length, std::max<int64_t>(64, std::bit_floor<uint64_t>(length) / 2));
}

Attention padded_problem(Attention a) {
  const int64_t batch = batch_bucket(a.y.sizes[0]);
  const Shape bias = a.bias ? a.bias->sizes : Shape(4, 1);
  a.q.sizes[1] = a.y.sizes[1];
  for (Strided* x : {&a.q, &a.k, &a.v, &a.y})
    *x = dense({batch, x->sizes[1], length_bucket(x->sizes[2]), x->sizes[3]});
  a.bias = dense({batch, bias[1], bias[2] > 1 ? a.q.sizes[2] : 1, a.k.sizes[2]});
  return a;
}

/// A Padder copies between a node's arrays and dense ones. A thread takes 8 numbers of a row.
class Padder {
 public:
  Padder(Setup& s, const LibraryAttention& work, FunctionRef<Task(const char*)> start)
      : s_(s), work_(work), start_(start) {}

  /// Fills a new array with `element`, in which `row` and `column` are at hand, and with zeros past
  /// `filled` rows.
  Array copy_in(const Strided& layout, int64_t filled, const std::string& element) {
    Array array = scratch(s_, work_.problem.dtype, product(layout.sizes));
    Task task = rows_of(start_("pad_attention"), layout, array, filled).define("ELEMENT", element);
    before.emplace_back(task.for_each(array.size / 8, R"(
      float numbers[8] = {};
      FOR_REAL_NUMBERS(numbers[p] = ELEMENT)
      STORE_WIDE(padded, 8 * i, numbers)
    )"));
    return array;
  }

  /// Returns a new array, whose real part goes to the node's result, or to one of its gradients.
  Array copy_out(const Strided& layout, const Strided& real, std::optional<size_t> gradient = {}) {
    Array array = scratch(s_, work_.problem.dtype, product(layout.sizes));
    Task task = rows_of(start_("unpad_attention"), layout, array, real.sizes[2]);
    if (gradient) task.writes("dx", work_.operands[*gradient]).indices("dx_strides", real.strides);
    task.define("KEEP(value)", gradient ? "set_dx(OFFSET_IN(dx, head, row, column), value)"
                                        : "STORE(row, column, value)");
    after.emplace_back(task.for_each(array.size / 8, R"(
      float numbers[8];
      LOAD_WIDE(padded, 8 * i, numbers)
      FOR_REAL_NUMBERS(KEEP(numbers[p]))
    )"));
    return array;
  }

  std::vector<Launch> before;
  std::vector<Launch> after;

 private:
  Task rows_of(Task task, const Strided& layout, const Array& array, int64_t filled) const {
    const Attention& a = work_.problem;
    const Shape& y = a.y.sizes;
    return with_softmax(std::move(task), {y[0], y[1], y[2], a.k.sizes[2], a.q.sizes[3], y[3]})
        .include(warp_helpers())
        .include("#ifndef ENTRY\n#define ENTRY(i) (i)\n#endif\n")
        .writes("padded", array)
        .index("entries", y[0])
        .index("own_heads", layout.sizes[1])
        .index("rows", layout.sizes[2])
        .index("pieces", layout.sizes[3] / 8)
        .index("filled", filled)
        .define("FOR_REAL_NUMBERS(statement)", R"(
          const idx row = i / pieces % rows;
          const idx head = i / pieces / rows % own_heads * (heads / own_heads);
          if (i / pieces / rows / own_heads < entries && row < filled) {
            const idx entry = ENTRY(i / pieces / rows / own_heads);
            PREPARE_ENTRY
            UNROLL for (int p = 0; p < 8; ++p) {
              const idx column = i % pieces * 8 + p;
              statement;
            }
          }
        )");
  }

  Setup& s_;
  const LibraryAttention& work_;
  FunctionRef<Task(const char*)> start_;
};

/// Returns the dense operands of the padded problem.
std::vector<Array> pad_operands(Setup& s, Padder& padder, const LibraryAttention& work,
                                const Attention& padded) {
  const Attention& real = work.problem;
  const int64_t queries = real.y.sizes[2];
  const int64_t keys = real.k.sizes[2];
  // A slot of a cache that no query sees may hold anything, which a weight of 0 would not cancel.
  const auto if_seen = [](const char* x) {
    return text("(row >= FIRST_KEY(0) && row < END_KEY(queries - 1) ? {}(row, column) : 0)", x);
  };
  std::vector<Array> operands(Attention::kDv + 1);
  operands[Attention::kQ] = padder.copy_in(padded.q, queries, "Q(row, column)");
  operands[Attention::kK] = padder.copy_in(padded.k, keys, if_seen("K"));
  operands[Attention::kV] = padder.copy_in(padded.v, keys, if_seen("V"));
  // Unless rows are checked afterwards, the mask is finite before a window, so that a running
  // maximum always is.
  operands[Attention::kBias] =
      padder.copy_in(padded.bias.value(), queries,
                     text("(SEES(row, column) ? SCORE(0, row, column) : column < FIRST_KEY(row) ? "
                          "{} : MINUS_INFINITY)",
                          work.may_mask_rows ? "MINUS_INFINITY" : "-30000"));
  if (real.dropout != 0) {
    Shape scores = padded.y.sizes;
    scores[3] = padded.k.sizes[2];
    operands[Attention::kMask] =
        padder.copy_in(dense(scores), queries, "(WEIGHT(1.0f, row, column) != 0)");
  }
  if (!real.is_gradient) {
    operands[Attention::kY] = padder.copy_out(padded.y, real.y);
    return operands;
  }
  operands[Attention::kY] = scratch(s, real.dtype, product(padded.y.sizes));
  operands[Attention::kDy] = padder.copy_in(padded.y, queries, "AT(y, head, row, column)");
  operands[Attention::kDq] = padder.copy_out(padded.q, real.q, Attention::kDq);
  operands[Attention::kDk] = padder.copy_out(padded.k, real.k, Attention::kDk);
  operands[Attention::kDv] = padder.copy_out(padded.v, real.v, Attention::kDv);
  return operands;
}

/// A library leaves it open what a query gets if all its keys are masked. This computes again each
/// row whose statistic is not finite. It sets that to infinity, which makes the row's weights 0 in
/// a gradient.
Command redo_masked_rows(const Gpu& gpu, const Attention& a, const std::vector<Array>& operands,
                         bool zeroes_nan) {
  const Shape& y = a.y.sizes;
  Task task = gpu.task("redo_masked_rows");
  const auto read = [&](const char* name, size_t operand, const Strided& layout) {
    Ints strides = layout.strides;
    for (size_t i = 0; i < strides.size(); ++i) strides[i] *= layout.sizes[i] > 1 ? 1 : 0;
    task.writes(name, operands[operand])
        .indices(text("{}_strides", name), strides)
        .index(text("{}_sharing", name), y[1] / layout.sizes[1]);
  };
  read("q", Attention::kQ, a.q);
  read("k", Attention::kK, a.k);
  read("v", Attention::kV, a.v);
  read("y", Attention::kY, a.y);
  if (a.bias) read("bias", Attention::kBias, *a.bias);
  if (a.dropout != 0) task.reads("mask", operands[Attention::kMask]);
  return with_softmax(std::move(task), {y[0], y[1], y[2], a.k.sizes[2], a.q.sizes[3], y[3]})
      .writes("statistics", operands[Attention::kStatistics])
      .real("scale", a.scale)
      .real("boost", 1 / (1 - a.dropout))
      .define("ZEROES_NAN", zeroes_nan ? 1 : 0)
      .define("PLACE(x, row, column)",
              "(entry * x##_strides[0] + head / x##_sharing * x##_strides[1] + "
              "(row) * x##_strides[2] + (column) * x##_strides[3])")
      .define("BIAS(at)", a.bias ? "bias(PLACE(bias, query, at))" : "0")
      .define("FACTOR(at)", a.dropout != 0 ? "(mask(i * keys + (at)) * boost)" : "1")
      .define("FIND_SCORE(at)", R"(
        float score = 0;
        for (idx d = 0; d < depth; ++d) score = fma(q(PLACE(q, query, d)), k(PLACE(k, at, d)), score);
        score = score * scale + BIAS(at)
      )")
      .for_each(operands[Attention::kStatistics].size, R"(
        if (fabs(statistics(i)) < -MINUS_INFINITY) return;
        set_statistics(i, -MINUS_INFINITY);
        const idx query = i % queries;
        const idx head = i / queries % heads;
        const idx entry = i / queries / heads;
        float top = MINUS_INFINITY;
        for (idx at = 0; at < keys; ++at) {
          FIND_SCORE(at);
          top = LARGER(top, score);
        }
        for (idx first = 0; first < value_depth; first += 8) {
          float sums[8] = {0};
          float total = 0;
          for (idx at = 0; at < keys && top != MINUS_INFINITY; ++at) {
            FIND_SCORE(at);
            const float power = power_of(score, top);
            total += power;
            #pragma unroll
            for (int p = 0; p < 8; ++p) sums[p] = fma(power * FACTOR(at), v(PLACE(v, at, first + p)), sums[p]);
          }
          #pragma unroll
          for (int p = 0; p < 8; ++p) set_y(PLACE(y, query, first + p), NORMALIZED(sums[p], total));
        }
      )");
}

}  // namespace

bool is_batch_bucket(int64_t batch) { return batch == batch_bucket(batch); }
bool is_length_bucket(int64_t length) { return length == length_bucket(length); }

/// For a gradient the forward pass runs again, since a step keeps no statistics of its softmax.
std::variant<Launch, Refusal> attend_by_library(Setup& s, const Gpu& gpu,
                                                const LibraryAttention& work,
                                                FunctionRef<Task(const char*)> start) {
  const Attention& real = work.problem;
  if (product(real.k.sizes) == 0 || product(real.y.sizes) == 0)
    return Refusal{"an operand is empty"};
  const Attention problem = work.is_in_place ? real : padded_problem(real);
  if (!work.is_in_place && product(problem.bias.value().sizes) > kLargestBias)
    return Refusal{"a library's mask would take too much memory"};
  std::vector<Routine> routines;
  for (Attention pass = problem;; pass.is_gradient = false) {
    Offer offer = ask_library(gpu, pass);
    if (auto* refusal = std::get_if<Refusal>(&offer)) return std::move(*refusal);
    routines.push_back(std::get<Routine>(std::move(offer)));
    if (!pass.is_gradient) break;
  }

  Padder padder(s, work, start);
  std::vector<Array> operands =
      work.is_in_place ? work.operands : pad_operands(s, padder, work, problem);
  std::vector<Launch> launches = std::move(padder.before);
  const int64_t rows = product(problem.y.sizes, 0, 3);
  operands[Attention::kStatistics] = scratch(s, DType::kFloat32, rows);
  if (work.is_in_place && real.is_gradient)
    operands[Attention::kY] = scratch(s, real.dtype, product(real.y.sizes));
  // The mask is ours, so that a seed drops the same weights on every device.
  if (work.is_in_place && real.dropout != 0) {
    const Array& mask = operands[Attention::kMask] = scratch(s, real.dtype, rows * real.k.sizes[2]);
    launches.emplace_back(start("dropout_mask")
                              .writes("mask", mask)
                              .for_each(mask.size, "set_mask(i, DROPPED(1.0f, (u32)i) != 0);"));
  }
  launches.push_back(run_routine(s, gpu, routines.back(), operands));
  if (work.may_mask_rows)
    launches.emplace_back(redo_masked_rows(gpu, problem, operands, work.zeroes_nan));
  if (real.is_gradient) launches.push_back(run_routine(s, gpu, routines.front(), operands));
  launches.insert(launches.end(), padder.after.begin(), padder.after.end());
  return in_order(std::move(launches));
}

std::optional<Refusal> refuse_sinks_or_cap(const Setup& s, size_t sinks) {
  if (!s.has(sinks) && s.node.real("softcap") <= 0) return std::nullopt;
  return Refusal{"a library's attention takes no sinks and no soft cap"};
}

LibraryAttention cached_attention(const Setup& s, const AttentionSizes& sizes, int64_t key_heads) {
  const Strided q = dense({sizes.batch, sizes.heads, sizes.queries, sizes.depth});
  const Strided k = dense({sizes.batch, key_heads, sizes.keys, sizes.depth});
  const Strided mask = dense({sizes.batch, 1, sizes.queries, sizes.keys});
  return {{s.dtype(), q, k, k, q, mask, s.node.real("scale")}};
}

}  // namespace onward::gpu
