// The innermost loops. This folder is compiled once for each instruction set, and the rest
// of the provider reaches it through one table of pointers.
//
// The kernels are single-threaded and trust their arguments. Strides count elements. A result
// depends on an element's own inputs and on the length of its row, never on where a loop was split.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/elementwise/activations.h"

namespace onward::cpu::simd {

/// Says how floats are stored. They are always computed with as float32.
enum class FloatType : uint8_t { kFloat32, kFloat16, kBFloat16 };

/// These are functions of one number. Some have parameters, `a` and `b`.
enum class Function : uint8_t {
  kIdentity,
  kClamp,        ///< It clamps to [a, b].
  kLeakyRelu,    ///< Its slope below zero is a.
  kHardSigmoid,  ///< It is a * x + b, clamped to [0, 1].
  kHardSwish,
  kSigmoid,
  kSwish,  ///< It is x * sigmoid(a * x).
  kTanh,
  kGelu,
  kTanhGelu,
  kErf,
  kExp,
  kLog,
  kSin,
  kCos,
  kSqrt,
  kReciprocal,
  kNeg,
  kAbs,
  kGeluSlope,
  kTanhGeluSlope,
  kRoundToFloat16,
  kRoundToBFloat16,
  kAcos,
  kAcosh,
  kAsin,
  kAsinh,
  kAtan,
  kAtanh,
  kCeil,
  kCosh,
  kExpm1,
  kFloor,
  kLog1p,
  kRound,
  kSinh,
  kTan,
};

struct Activation {
  Function function = Function::kIdentity;
  float a = 0;
  float b = 0;
};

/// The comparisons give 1 or 0, and kSlope is PRelu.
enum class Operator : uint8_t {
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMax,
  kMin,
  kLess,
  kLessOrEqual,
  kEqual,
  kSlope
};

/// An Operand is a matrix that may be broadcast: `stride` is 0 to repeat one row, and `step` is 1,
/// or 0 to repeat one number along each.
struct Operand {
  const float* data;
  int64_t stride;
  int64_t step;
};

/// A ByteCoding serves a whole tensor of bytes: a number is (code - zero) * scale. It is absent if
/// `scale` is 0.
struct ByteCoding {
  float scale = 0;
  float zero = 0;
  bool is_signed = false;

  explicit operator bool() const { return scale != 0; }
  bool operator==(const ByteCoding&) const = default;
};

/// A number is (code - zero) * scale. A code is in the low `bits` bits of a byte.
struct Coding {
  const float* scale;
  const float* zero;
  /// This is 1 if each element has its own scale and zero point, and 0 if they share them.
  int64_t step;
  int bits;
  bool is_signed;
};

struct Interval {
  float low;
  float high;
};

struct Norm {
  int64_t length;
  const float* scale;
  const float* bias;  ///< May be null.
  float epsilon;
  bool centres;  ///< This is false for an RMS norm.
};

// products.h defines these.
struct Product;
struct Panel;
struct IntegerPanel;
struct DoubleProduct;
// blocks.h defines these.
struct BlockFormat;
struct BlockPanel;
struct CodedSpan;
// images.h defines these.
struct WindowRun;
struct LineRun;
struct DepthwiseRow;
struct WinogradOutput;
struct IntegerWinogradOutput;
// attention.h defines these.
struct ScoreBlock;
struct Rows;
struct MaskExtent;
struct Exponentials;
// paged_attention.h defines this.
struct Partition;
// training.h defines these.
struct ColumnSums;
struct NormGradient;
struct Dropout;
struct Draws;
struct AdamStep;

/// These multiply by a B of one FloatType, and give the same bits for each.
struct FloatProducts {
  void (*multiply_panel)(const Panel&);
  /// Multiplies one row of one strip by up to `kRowPanels` whole panels, and gives the bits that
  /// `multiply_panel` would.
  void (*multiply_row)(const Panel&, int64_t panels, int64_t panel_stride);
};

/// A LinearStep is one head's part of ops::kLinearRecurrence, for one token.
struct LinearStep {
  /// This has `depth` rows of `width`.
  float* state;
  int64_t depth;
  int64_t width;
  /// Each row of the state is first multiplied by its number here.
  const float* decay;
  const float* key;
  const float* value;
  /// This is null if the value is added as it is.
  const float* rate;
  const float* queries;
  int64_t group;
  float* results;
};

/// These are null where the CPU cannot multiply bfloat16. A word holds two such numbers.
struct Bf16Kernels : FloatProducts {
  /// Rounds twice `words` numbers.
  void (*narrow)(const float* x, int64_t words, float* y);
  /// Rounds a panel that has twice `pairs` rows.
  void (*pair_rows)(const float* x, int64_t pairs, int64_t width, float* y);
};

/// A tile of n by n outputs has (n + 2)^2 points.
struct WinogradKernels {
  /// Transforms 9 runs of `count` numbers, which are whole vectors, into one run for each point.
  void (*filters)(const float* taps, int64_t count, float* target);
  /// Undoes `filters`, up to rounding. A tap that was 0 comes back as exactly 0.
  void (*taps)(const float* points, int64_t count, float* target);
  /// Transforms a pixel for each point into whole vectors of channels, `stride` apart.
  void (*input)(const float* const* pixels, int64_t channels, float* target, int64_t stride);
  /// Writes nothing, and returns false, if rounding would have spoiled some of the tile's outputs.
  bool (*output)(const WinogradOutput&);
  /// These are the transposes of `output` and `filters`, for the weights' gradient. They are called
  /// as `input` and `filters` are, with a pixel for each output, and a run for each point.
  void (*output_gradient)(const float* const* pixels, int64_t filters, float* target,
                          int64_t stride);
  void (*filter_gradient)(const float* points, int64_t stride, int64_t count, float* taps);
};

/// A row of A has whole blocks, padded with zeros.
struct BlockKernels {
  /// Rounds `count` spans of a row, and puts them `stride` apart.
  void (*code_spans)(const BlockFormat&, const float* x, int64_t count, CodedSpan* spans,
                     int64_t stride);
  /// A has the first span of each row, then the second, and so on. A block is whole spans.
  void (*multiply_spans)(const BlockPanel&);
  /// Makes a row what `multiply_row` wants, which has one more number for each block.
  void (*prepare_row)(const BlockFormat&, const float* x, int64_t blocks, float* prepared);
  /// Multiplies one row in float32 throughout.
  void (*multiply_row)(const BlockPanel&);
  /// Multiplies many such rows, and gives each the bits that `multiply_row` would. `buffer` has
  /// room for `expanded_blocks`.
  void (*multiply_rows)(const BlockPanel&, float* buffer);
};

struct TrainingKernels {
  void (*add_column_sums)(const ColumnSums&);
  void (*norm_gradient)(const NormGradient&);
  /// Turns the gradient of softmax(scale * x), which is `y`, into that of x, in place.
  void (*softmax_gradient)(const float* y, float* gradient, int64_t rows, int64_t length,
                           float scale);
  /// Adds to `dx`, which is laid out like the run's input. `dy` is like its output.
  void (*max_pool_gradient)(const WindowRun&, const float* dy, float* dx);
  void (*drop)(const Dropout&, const Draws&, const float* x, float* y, int64_t rows,
               int64_t columns);
  float (*sum_of_squares)(const float* x, int64_t count);
  void (*adam)(const AdamStep&, int64_t begin, int64_t end);
};

/// These multiply 8-bit codes in one layout.
struct IntegerKernels {
  /// A word has 4 codes, or 2 of 16 bits each.
  int64_t word_codes;
  /// Says whether the codes of A are signed. Those of B always are.
  bool has_signed_rows;
  void (*multiply_panel)(const IntegerPanel&);
  /// Sums the codes in each row of A.
  void (*sum_rows)(const Product&, int32_t* sums);
  /// Lays out `columns` columns of B as a panel, taking 128 from unsigned codes, and adds each
  /// column to its place in `sums`, which has whole vectors.
  void (*pack)(const uint8_t* b, int64_t row_stride, int64_t rows, int64_t columns, bool is_signed,
               int32_t* panel, int32_t* sums);
};

/// Without VNNI, x86 multiplies bytes quickly only in pairs whose sums saturate at 16 bits. That is
/// exact once the few weights that could saturate have moved to a Remainder. All are null
/// elsewhere.
struct PairedKernels {
  /// These add the pairs of one word, or of two, before they widen the sums.
  IntegerKernels by_span[2];
  /// Makes one vector of a panel's columns safe for a span of 1, or of 2 once it is for 1. It has
  /// `count` words, `stride` apart. Each vector that it takes out goes to `rest`, and the number of
  /// its word to `positions`. Returns how many there are, which is at most `count`.
  int64_t (*split)(int32_t* words, int64_t stride, int64_t count, int64_t span, int32_t* positions,
                   int32_t* rest);
};

/// These transform tiles of 4 by 4 outputs exactly, for `Kernels::codes` to multiply while its
/// words have two codes. They are null where there are no vectors.
struct IntegerWinogradKernels {
  /// Transforms a pixel for each point, less the zero point, into runs of 16-bit numbers that are
  /// `stride` words apart. The channels are a multiple of 16.
  void (*input)(const uint8_t* const* pixels, int64_t channels, uint8_t zero, bool is_signed,
                int32_t* target, int64_t stride);
  /// Treats the tiles' outputs as the panel would the sums of its product. It has a row for each
  /// pixel.
  void (*output)(const IntegerWinogradOutput&, const IntegerPanel&);
};

/// These are the mean of some numbers, and the sum of their squared distances from it.
struct Moments {
  float mean;
  float squares;
};

/// A Standardization turns x into activation((x - mean) * factor + bias).
struct Standardization {
  const float* mean;
  const float* factor;
  const float* bias;
  /// Says whether each column has its own three numbers. Otherwise each row has.
  bool is_by_column;
  Activation activation;
};

/// Sets target[j][i] to source[i][j], for elements of one size.
using Transposer = void (*)(const void* source, int64_t source_stride, int64_t rows,
                            int64_t columns, void* target, int64_t target_stride);

constexpr int64_t kDistanceRows = 4;
constexpr int64_t kDistanceColumns = 64;

/// Sums the squared differences of each of `kDistanceRows` rows from each column of a panel. That
/// and the sums are `kDistanceColumns` wide.
template <class T>
using SquaredDistances = void (*)(const T* rows, int64_t depth, const T* panel, T* sums);

struct Kernels {
  /// Says whether plain loops may use AVX2; see compute/elementwise/wide_loops.h.
  bool has_avx2;
  int64_t lanes;
  int64_t panel_width;
  int64_t tile_rows;

  FloatProducts floats;
  FloatProducts by_float16;
  FloatProducts by_bfloat16;
  Bf16Kernels bf16;
  /// Lays out `columns` columns of B as a panel, whatever its strides. It may be unaligned.
  void (*pack_panel)(const float* b, int64_t row_stride, int64_t column_stride, int64_t rows,
                     int64_t columns, float* panel);
  /// Sets target[j][i] to source[i][j], for any 4-byte type.
  void (*transpose)(const float* source, int64_t source_stride, int64_t rows, int64_t columns,
                    float* target, int64_t target_stride);

  /// These serve elements of 1, 2, 4 and 8 bytes.
  Transposer transposers[4];
  void (*multiply_doubles)(const DoubleProduct&);
  SquaredDistances<float> float_distances;
  SquaredDistances<double> double_distances;

  /// These are exact for any codes.
  IntegerKernels codes;
  PairedKernels paired_codes;
  IntegerWinogradKernels winograd_codes;

  BlockKernels blocks;

  /// Rounds ties to even, and saturates.
  void (*quantize)(const Coding&, const float* x, uint8_t* codes, int64_t count);
  void (*dequantize)(const Coding&, const uint8_t* codes, float* y, int64_t count);
  /// Dequantizes two rows of bytes, applies kAdd or kMul, and quantizes. The codings are those of
  /// `a`, `b` and `y`.
  void (*combine_codes)(Operator, const ByteCoding* codings, const uint8_t* a, const uint8_t* b,
                        uint8_t* y, int64_t count);
  /// These convert float16, and are null where the CPU has no instruction for that.
  void (*widen_halves)(const uint16_t* x, float* y, int64_t count);
  void (*narrow_to_halves)(const float* x, uint16_t* y, int64_t count);
  /// Returns the smallest interval that holds zero and all the numbers that are not NaN.
  Interval (*interval)(const float* x, int64_t count);

  // In these the output may be an input.

  void (*advance_linear_state)(const LinearStep&);

  void (*unary)(Activation, const float* x, float* y, int64_t count);
  /// Each step is 1, or 0 to repeat one number.
  void (*binary)(Operator, const float* a, int64_t a_stride, const float* b, int64_t b_stride,
                 float* y, int64_t count);
  void (*binary_rows)(Operator, const Operand& a, const Operand& b, float* y, int64_t rows,
                      int64_t columns);
  /// Computes x * a + b, and rounds the product as `binary_rows` does. The step of `x` is 1.
  void (*affine_rows)(const Operand& x, const Operand& a, const Operand& b, float* y, int64_t rows,
                      int64_t columns);
  /// Takes from `a` where `condition` is not zero, and elsewhere from `b`.
  void (*select_rows)(const Operand& condition, const Operand& a, const Operand& b, float* y,
                      int64_t rows, int64_t columns);
  void (*softmax)(const float* x, float* y, int64_t rows, int64_t length, bool logarithm);
  void (*normalize)(const Norm&, const float* x, float* y, int64_t rows);

  void (*standardize)(const Standardization&, const float* x, float* y, int64_t rows,
                      int64_t columns);
  /// These find the moments of each row, and of each column.
  void (*row_moments)(const float* x, int64_t rows, int64_t columns, Moments* moments);
  void (*column_moments)(const float* x, int64_t rows, int64_t columns, Moments* moments);
  /// Reduces each row of `length` numbers, at least one, with kAdd, kMax or kMin.
  void (*reduce_rows)(Operator, const float* x, int64_t rows, int64_t length, float* y);
  /// Reduces likewise down each column.
  void (*reduce_columns)(Operator, const float* x, int64_t stride, int64_t rows, int64_t columns,
                         float* y);

  /// Convolves groups of 1, 2 or 4 channels, each with as many filters. Tap t has a row of weights
  /// for each channel of a group, from `weights + group * weight_offsets[t]` on.
  void (*depthwise)(const WindowRun&, int64_t group, const float* weights,
                    const int64_t* weight_offsets, const float* bias, Activation);
  void (*depthwise_row)(const DepthwiseRow&);
  void (*max_pool)(const WindowRun&);
  void (*max_pool_codes)(const WindowRun&, bool is_signed);
  /// Computes (bias + the sum of the taps) * factor. The bias may be null.
  void (*sum_pool)(const WindowRun&, const float* bias, float factor);
  /// Reduces the taps with kAdd or kMax.
  void (*pool_line)(Operator, const LineRun&);
  /// Tap t is multiplied by `weights[t * weight_stride]`.
  void (*convolve_line)(const LineRun&, const float* weights, int64_t weight_stride, float bias);
  WinogradKernels winograd2;
  WinogradKernels winograd4;

  void (*softmax_block)(const ScoreBlock&);
  MaskExtent (*mask_extent)(const float* bias, int64_t keys);
  /// scores = queries @ transpose(keys).
  void (*dot_rows)(const Rows& queries, const Rows& keys, float* scores, int64_t stride);
  /// Replaces each score x by exp(x - the largest).
  Exponentials (*exponentiate)(float* scores, int64_t count);
  /// Computes y = weights @ values, with no gaps between its rows.
  void (*weigh_rows)(const Rows& weights, const Rows& values, float* y);

  void (*attend_partition)(const Partition&);
  /// Adds to each query's softmax state the state of some later keys.
  void (*merge_softmax_states)(float* state, const float* more, int64_t rows, int64_t depth);

  TrainingKernels training;

  /// Writes what `RandomStream::bits` gives for `count` indices, which are `first` and every second
  /// one after it. `bits` has room for whole vectors.
  void (*random_bits)(uint64_t seed, uint64_t step, uint64_t first, int64_t count, uint64_t* bits);

  /// Does nothing but independent multiply-adds, for measuring the peak. Returns how many
  /// operations.
  double (*saturate_fma)(int64_t rounds);
};

}  // namespace onward::cpu::simd
