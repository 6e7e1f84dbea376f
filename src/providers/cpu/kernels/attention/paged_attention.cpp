// Writing to a paged cache, and attention over it.

#include "providers/cpu/compute/attention/paged_attention.h"

#include "base/numbers/convert.h"
#include "providers/cpu/compute/linear/gemm.h"
#include "providers/cpu/kernels/table.h"

namespace onward::cpu {
namespace {

bool is_cache_type(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat16 || dtype == DType::kBFloat16;
}

/// Writes one token's keys and values, which have the type of the pools already.
template <class Word>
void write_token(const Call& call, int64_t token, const void* keys, const void* values,
                 int64_t heads, int64_t depth) {
  using ops::kBlockSlots;
  const int64_t slot = call.in<int64_t>(4)[token];
  const int64_t block = slot / kBlockSlots * heads * depth * kBlockSlots;
  Word* column = call.out<Word>(0) + block + slot % kBlockSlots;
  for (int64_t i = 0; i < heads * depth; ++i)
    column[i * kBlockSlots] = static_cast<const Word*>(keys)[i];
  for (int64_t head = 0; head < heads; ++head) {
    std::copy_n(static_cast<const Word*>(values) + head * depth, depth,
                call.out<Word>(1) + block + (head * kBlockSlots + slot % kBlockSlots) * depth);
  }
}

Launch write_blocks(Setup& s, const Simd& simd) {
  s.allow_in_place(0, 0);
  s.allow_in_place(1, 1);
  return [&simd, dtype = s.dtype(), size = s.size(), rows = s.shape(2)](const Call& call) {
    for (const size_t i : {0, 1}) copy_elements(dtype, call.in(i), call.out(i), size);
    const int64_t width = rows[1] * rows[2];
    const auto write = [&](int64_t token, int64_t end) {
      std::vector<float> clamped(dtype != DType::kFloat32 ? 2 * width : 0);
      std::vector<uint16_t> narrow(clamped.size());
      for (; token < end; ++token) {
        const float* keys = call.in<float>(2) + token * width;
        const float* values = call.in<float>(3) + token * width;
        if (dtype == DType::kFloat32) {
          write_token<float>(call, token, keys, values, rows[1], rows[2]);
          continue;
        }
        const float most = ops::largest_cached(dtype);
        simd.unary({simd::Function::kClamp, -most, most}, keys, clamped.data(), width);
        simd.unary({simd::Function::kClamp, -most, most}, values, clamped.data() + width, width);
        convert(DType::kFloat32, clamped.data(), dtype, narrow.data(), 2 * width);
        write_token<uint16_t>(call, token, narrow.data(), narrow.data() + width, rows[1], rows[2]);
      }
    };
    // Each key lands in a cache line of its own, which is seldom at hand.
    call.team().for_ranges(rows[0], static_cast<double>(8 * width), write);
  };
}

Launch paged_attention(Setup& s, const Simd& simd) {
  const Shape q = s.shape();
  const Shape tables = s.shape(ops::kPagedTables);
  const int64_t window = s.node.integer("window");
  const PagedAttention attention(
      simd,
      {.tokens = q[0],
       .spans = tables[0],
       .table_width = tables[1],
       .heads = q[1],
       .key_heads = s.shape(ops::kPagedKeys)[1],
       .depth = q[2],
       .type = float_type_of(s.dtype(ops::kPagedKeys)),
       .scale = s.node.real("scale"),
       .softcap = s.node.real("softcap"),
       .window = window > 0 ? std::min<int64_t>(window, INT32_MAX) : INT32_MAX},
      s.threads());
  return [attention, scratch = s.reserve(attention.scratch_bytes())](const Call& call) {
    attention.run(call.team(),
                  {call.in<float>(0), call.in(ops::kPagedKeys), call.in(ops::kPagedValues),
                   call.in<ops::TokenSpan>(ops::kPagedSpans), call.in<int64_t>(ops::kPagedTables),
                   call.in<float>(ops::kPagedSinks), call.out<float>()},
                  call.scratch<float>(scratch));
  };
}

}  // namespace

void add_paged_attention(KernelTable& table) {
  table.add(
      ops::kWriteBlocks,
      [](const Node& node) {
        return is_cache_type(node.input(0)->dtype()) && node.input(2)->dtype() == DType::kFloat32;
      },
      write_blocks);
  table.add(
      ops::kPagedAttention,
      [](const Node& node) {
        return float32_only(node) && is_cache_type(node.input(ops::kPagedKeys)->dtype());
      },
      paged_attention);
}

}  // namespace onward::cpu
