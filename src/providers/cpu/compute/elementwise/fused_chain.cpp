#include "providers/cpu/compute/elementwise/fused_chain.h"
#include "providers/cpu/compute/elementwise/conversion.h"
#include "providers/cpu/compute/elementwise/strided_copy.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>

namespace onward::cpu {
namespace {

using enum Term::Kind;

/// All the slots together take this much, unless single rows need more.
constexpr int64_t kScratchFloats = 6 << 10;
/// A block of this size is long enough that going from term to term costs little.
constexpr int64_t kBlockFloats = 2 << 10;
/// A longer last axis fills blocks by itself.
constexpr int64_t kMaxChainShortRow = 512;

constexpr int64_t kMaxRepeatedRow = 32;
constexpr int64_t kLeastRepeats = 256;
/// Fewer elements than this do not repay making a table.
constexpr int64_t kLeastLookUps = 2 << 10;

void look_up(const uint8_t* table, const uint8_t* x, uint8_t* y, int64_t count) {
  _Pragma("GCC unroll 8") for (int64_t i = 0; i < count; ++i) y[i] = table[x[i]];
}

}  // namespace

FusedChain::Layout FusedChain::lay_out(const std::vector<Term>& terms,
                                       const std::vector<Input>& inputs, const Shape& result) {
  std::vector<Ints> strides = {strides_of(result)};
  for (const Input& input : inputs)
    strides.push_back(broadcast_strides(input.shape, std::ssize(result)));
  Shape shape = result;
  Walk::Offsets columns;
  columns.fill(1);
  if (std::ranges::any_of(terms, &Term::reduces)) {
    columns[0] = std::exchange(shape.back(), 1);
    for (size_t i = 0; i < inputs.size(); ++i)
      columns[i + 1] = inputs[i].shape.empty() ? 1 : inputs[i].shape.back();
    return {{shape, strides}, columns};
  }
  const Walk elements(shape, strides);
  const Walk::Axis last = elements.axes().back();
  if (elements.axes().size() == 1 || last.size > kMaxChainShortRow) return {elements, columns};
  for (size_t i = 0; i < strides.size(); ++i) columns[i] = last.strides[i] != 0 ? last.size : 1;
  return {elements.over_rows(), columns};
}

FusedChain::FusedChain(const simd::Kernels& simd, const std::vector<Term>& terms,
                       const std::vector<Input>& inputs, const Shape& result)
    : simd_(&simd), layout_(lay_out(terms, inputs, result)) {
  int64_t widest = 1;
  for (const Term& given : terms) {
    LaidOutTerm term{given};
    if (term.kind == kInput) {
      term.columns = layout_.columns[term.code + 1];
      // Empty rows are no distance apart, yet a reduction has a result for each.
      term.varies_by_row = layout_.rows.steps()[term.code + 1] != 0 || term.columns == 0;
      term.element_bytes = static_cast<int64_t>(inputs[term.code].element_bytes);
      term.is_repeated = !term.varies_by_row && term.columns > 1 &&
                         term.columns <= kMaxRepeatedRow &&
                         layout_.rows.axes().back().size >= kLeastRepeats;
      term.varies_by_row |= term.is_repeated;
    }
    for (const int i : term.operands) {
      if (laid_out_[i].columns != 1) term.columns = laid_out_[i].columns;
      term.varies_by_row |= laid_out_[i].varies_by_row;
    }
    widest = std::max(widest, term.columns);
    const bool is_costly =
        term.kind == kUnary && term.code > static_cast<int>(simd::Function::kHardSwish);
    cycles_per_row_ += static_cast<double>(term.columns) * (is_costly ? 1 : 0.12);
    if (term.reduces()) term.columns = 1;
    if (term.kind == kEncode) term.element_bytes = 1;
    if (term.kind == kNarrow) term.element_bytes = 2;
    laid_out_.push_back(std::move(term));
  }
  join_products_to_sums();
  assign_slots();
  const int64_t room =
      std::min(kScratchFloats / std::max<int64_t>(slots_, 1), kBlockFloats) / 16 * 16;
  block_rows_ = std::max<int64_t>(room / widest, 1);
  slot_floats_ = round_up(block_rows_ * widest, 16);
  if (terms.back().kind == kEncode && std::ranges::none_of(terms, &Term::reduces) &&
      std::ranges::all_of(
          inputs, [&](const Input& x) { return x.shape == result && x.element_bytes == 1; })) {
    find_shortcut(inputs);
  }
}

void FusedChain::find_shortcut(const std::vector<Input>& inputs) {
  const LaidOutTerm& last = laid_out_.back();
  const LaidOutTerm& before = laid_out_[last.operands[0]];
  if (inputs.size() == 1 && product(inputs[0].shape) >= kLeastLookUps) {
    std::array<uint8_t, 256> all;
    std::iota(all.begin(), all.end(), 0);
    const auto* input = reinterpret_cast<const std::byte*>(all.data());
    table_.resize(all.size());
    run_terms(&input, {}, all.size(), reinterpret_cast<std::byte*>(table_.data()));
    cycles_per_row_ = 1;
  }
  const auto op = static_cast<simd::Operator>(before.code);
  if (inputs.size() != 2 || laid_out_.size() != 6 || before.kind != kBinary ||
      (op != simd::Operator::kAdd && op != simd::Operator::kMul)) {
    return;
  }
  const auto coding = [](const Term& term) {
    return simd::ByteCoding{term.a, term.b, term.code != 0};
  };
  // Two inputs, that operator and the encoding leave room only for a decoding of each input.
  codings_.assign(3, coding(last));
  for (const int i : before.operands)
    codings_[laid_out_[laid_out_[i].operands[0]].code] = coding(laid_out_[i]);
}

void FusedChain::join_products_to_sums() {
  const auto is = [](const Term& term, simd::Operator op) {
    return term.kind == kBinary && term.code == static_cast<int>(op);
  };
  std::array<int, kMaxTerms> uses{};
  for (const Term& term : laid_out_) {
    for (const int operand : term.operands) ++uses[operand];
  }
  for (LaidOutTerm& sum : laid_out_) {
    if (!is(sum, simd::Operator::kAdd) || uses[sum.operands[0]] != 1) continue;
    LaidOutTerm& product = laid_out_[sum.operands[0]];
    if (!is(product, simd::Operator::kMul)) continue;
    const LaidOutTerm& x = laid_out_[product.operands[0]];
    if (x.columns != sum.columns || x.varies_by_row != sum.varies_by_row) continue;
    sum.operands = {product.operands[0], product.operands[1], sum.operands[1]};
    sum.is_affine = true;
    product = {{kNumber}};  // Nothing reads it any more.
  }
}

void FusedChain::assign_slots() {
  std::array<size_t, kMaxTerms> last_use{};
  for (size_t i = 0; i < laid_out_.size(); ++i) {
    for (const int operand : laid_out_[i].operands) last_use[operand] = i;
  }
  std::vector<size_t> busy_until;
  for (LaidOutTerm& term : laid_out_) {
    if (!term.is_repeated) continue;
    term.slot = std::ssize(busy_until);
    busy_until.push_back(kMaxTerms);
  }
  for (size_t i = 0; i + 1 < laid_out_.size(); ++i) {
    if (laid_out_[i].operands.empty()) continue;
    const auto free = std::ranges::find_if(busy_until, [&](size_t until) { return until < i; });
    laid_out_[i].slot = free - busy_until.begin();
    (free != busy_until.end() ? *free : busy_until.emplace_back()) = last_use[i];
  }
  slots_ = std::ssize(busy_until);
}

void FusedChain::run(Team& team, const std::byte* const* inputs, std::byte* result) const {
  layout_.rows.run(team, cycles_per_row_, [&](const Walk::Offsets& at, int64_t rows) {
    const auto codes = [&](size_t i) {
      return reinterpret_cast<const uint8_t*>(inputs[i]) + at[0];
    };
    auto* y = reinterpret_cast<uint8_t*>(result) + at[0];
    if (!table_.empty()) {
      look_up(table_.data(), codes(0), y, rows);
    } else if (!codings_.empty()) {
      simd_->combine_codes(static_cast<simd::Operator>(laid_out_.end()[-2].code), codings_.data(),
                           codes(0), codes(1), y, rows);
    } else {
      run_terms(inputs, at, rows, result);
    }
  });
}

void FusedChain::run_terms(const std::byte* const* inputs, const Walk::Offsets& at, int64_t rows,
                           std::byte* result) const {
  const Walk::Offsets& strides = layout_.rows.steps();
  alignas(64) std::array<float, kScratchFloats> usual;
  const int64_t needed = slots_ * slot_floats_;
  const auto large =
      needed > kScratchFloats ? std::make_unique_for_overwrite<float[]>(needed) : nullptr;
  float* scratch = large ? large.get() : usual.data();
  std::array<const void*, kMaxTerms> values;
  for (int64_t row = 0; row < rows; row += block_rows_) {
    for (size_t i = 0; i < laid_out_.size(); ++i) {
      const LaidOutTerm& term = laid_out_[i];
      const auto offset = [&](size_t k) { return (at[k] + row * strides[k]) * term.element_bytes; };
      if (term.is_repeated) {
        float* block = scratch + term.slot * slot_floats_;
        const int64_t bytes = term.columns * term.element_bytes;
        if (row == 0)
          copy_rows(inputs[term.code] + offset(term.code + 1), 0, block, bytes, bytes,
                    std::min(block_rows_, rows));
        values[i] = block;
      } else if (term.kind == kInput) {
        values[i] = inputs[term.code] + offset(term.code + 1);
      } else if (term.kind == kNumber) {
        values[i] = &term.a;
      } else {
        void* target = term.slot < 0 ? static_cast<void*>(result + offset(0))
                                     : scratch + term.slot * slot_floats_;
        compute(term, values.data(), target, std::min(block_rows_, rows - row));
        values[i] = target;
      }
    }
  }
}

void FusedChain::compute(const LaidOutTerm& term, const void* const* values, void* target,
                         int64_t block_rows) const {
  int64_t rows = term.varies_by_row ? block_rows : 1;
  int64_t columns = term.columns;
  const int64_t count = rows * columns;
  if (count == 0) return;
  const auto* x = static_cast<const float*>(values[term.operands[0]]);
  auto* y = static_cast<float*>(target);
  const simd::Coding coding = {&term.a, &term.b, 0, 8, term.code != 0};
  switch (term.kind) {
    case kUnary:
      return simd_->unary({static_cast<simd::Function>(term.code), term.a, term.b}, x, y, count);
    case kDecode:
      return simd_->dequantize(coding, static_cast<const uint8_t*>(values[term.operands[0]]), y,
                               count);
    case kEncode:
      return simd_->quantize(coding, x, static_cast<uint8_t*>(target), count);
    case kWiden:
      return convert(*simd_, DType::kFloat16, values[term.operands[0]], DType::kFloat32, y, count);
    case kNarrow:
      return convert(*simd_, DType::kFloat32, x, DType::kFloat16, target, count);
    case kReduce:
    case kMean:
      return reduce(term, x, y, rows);
    default:
      break;
  }
  // Where each operand is whole or a single number, the block is one long row.
  std::array<simd::Operand, 3> operands;
  const auto size_of = [&](int i) {
    return (laid_out_[i].varies_by_row ? rows : 1) * laid_out_[i].columns;
  };
  const bool is_flat = std::ranges::all_of(
      term.operands, [&](int i) { return size_of(i) == 1 || size_of(i) == count; });
  for (size_t k = 0; k < term.operands.size(); ++k) {
    const int i = term.operands[k];
    operands[k] = {static_cast<const float*>(values[i]),
                   laid_out_[i].varies_by_row ? laid_out_[i].columns : 0,
                   (is_flat ? size_of(i) : laid_out_[i].columns) > 1 ? 1 : 0};
  }
  if (is_flat) columns *= std::exchange(rows, 1);
  if (term.is_affine)
    return simd_->affine_rows(operands[0], operands[1], operands[2], y, rows, columns);
  if (term.kind == kSelect)
    return simd_->select_rows(operands[0], operands[1], operands[2], y, rows, columns);
  simd_->binary_rows(static_cast<simd::Operator>(term.code), operands[0], operands[1], y, rows,
                     columns);
}

void FusedChain::reduce(const LaidOutTerm& term, const float* x, float* y, int64_t rows) const {
  using enum simd::Operator;
  const auto op = static_cast<simd::Operator>(term.code);
  const int64_t length = laid_out_[term.operands[0]].columns;
  const float identity = op == kAdd ? 0 : op == kMax ? -HUGE_VALF : HUGE_VALF;
  length > 0 ? simd_->reduce_rows(op, x, rows, length, y) : void(std::fill_n(y, rows, identity));
  for (int64_t row = 0; term.kind == kMean && row < rows; ++row)
    y[row] /= static_cast<float>(length);
}

}  // namespace onward::cpu
