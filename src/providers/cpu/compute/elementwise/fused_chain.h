// Several elementwise operators and reductions of rows, done together on a block at a time, so that
// what passes between them stays in the L1 cache. Each gives the very bits that it would alone.
#pragma once

#include "providers/cpu/compute/elementwise/walk.h"
#include "providers/cpu/simd/kernels.h"

namespace onward::cpu {

/// A Term is one value of a fused chain. Its operands are earlier terms, and the last term is the
/// result.
struct Term {
  enum class Kind : uint8_t {
    kInput,   ///< It is input number `code`.
    kNumber,  ///< It is the number `a`.
    kUnary,   ///< It applies the Activation {code, a, b}.
    kBinary,  ///< It applies the Operator `code`.
    kSelect,  ///< It chooses as Where does.
    kReduce,  ///< It reduces the last axis by the Operator `code`, and keeps it.
    kMean,    ///< It averages over the last axis, and keeps it.
    /// It dequantizes bytes with scale a and zero point b. They are signed if `code` is 1.
    kDecode,
    kEncode,  ///< It quantizes to such bytes.
    kWiden,   ///< It converts from float16.
    kNarrow,  ///< It converts to float16.
  };

  Kind kind;
  int code = 0;
  float a = 0;
  float b = 0;
  std::vector<int> operands = {};

  bool reduces() const { return kind == Kind::kReduce || kind == Kind::kMean; }
};

class FusedChain {
 public:
  static constexpr size_t kMaxInputs = Walk::kMaxOperands - 1;
  static constexpr size_t kMaxTerms = 64;

  struct Input {
    Shape shape;
    size_t element_bytes;
  };

  FusedChain(const simd::Kernels& simd, const std::vector<Term>& terms,
             const std::vector<Input>& inputs, const Shape& result);

  void run(Team& team, const std::byte* const* inputs, std::byte* result) const;

 private:
  /// A LaidOutTerm is a term with its size and storage in a block of rows.
  struct LaidOutTerm : Term {
    int64_t columns = 1;
    bool varies_by_row = false;
    int64_t element_bytes = sizeof(float);
    /// Says that this input has one short row, which is repeated through a block so as to fill
    /// vectors.
    bool is_repeated = false;
    /// Says that this sum has taken in a product. Its operands are the two factors, and then the
    /// addend.
    bool is_affine = false;
    int64_t slot = -1;  ///< This numbers its slot in the scratch memory.
  };

  /// Says where a block's rows lie, and how long they are in the result (0) and each input.
  struct Layout {
    Walk rows;
    Walk::Offsets columns;
  };

  static Layout lay_out(const std::vector<Term>& terms, const std::vector<Input>& inputs,
                        const Shape& result);
  void join_products_to_sums();
  void assign_slots();
  /// Finds a shorter way to the same bytes, for the chains of a quantized model.
  void find_shortcut(const std::vector<Input>& inputs);
  void run_terms(const std::byte* const* inputs, const Walk::Offsets& at, int64_t rows,
                 std::byte* result) const;
  void compute(const LaidOutTerm& term, const void* const* values, void* target,
               int64_t block_rows) const;
  void reduce(const LaidOutTerm& term, const float* x, float* y, int64_t rows) const;

  const simd::Kernels* simd_;
  Layout layout_;
  std::vector<LaidOutTerm> laid_out_;
  int64_t slots_ = 0;
  int64_t block_rows_;
  int64_t slot_floats_;
  double cycles_per_row_ = 0;
  /// A chain from one byte to another is looked up here.
  std::vector<uint8_t> table_;
  /// These are the codings of a chain that `simd::Kernels::combine_codes` computes.
  std::vector<simd::ByteCoding> codings_;
};

}  // namespace onward::cpu
