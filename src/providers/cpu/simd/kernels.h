// The innermost loops. This folder is compiled once for each instruction set, and the rest
// of the provider reaches it through one table of pointers.
//
// The kernels are single-threaded and trust their arguments. Strides count elements. A result
// depends on an element's own inputs and on the length of its row, never on where a loop was split.
#pragma once

#include <cstddef>
#include <cstdint>

namespace onward::cpu::simd {

/// Functions of one number. Some have parameters, `a` and `b`.
enum class Function : uint8_t {
  kIdentity,
  kClamp,        ///< To [a, b].
  kLeakyRelu,    ///< With slope a.
  kHardSigmoid,  ///< a * x + b, clamped to [0, 1].
  kHardSwish,
  kSigmoid,
  kSwish,  ///< x * sigmoid(a * x)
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
};

struct Activation {
  Function function = Function::kIdentity;
  float a = 0;
  float b = 0;
};

enum class Operator : uint8_t { kAdd, kSub, kMul, kDiv, kMax, kMin };

/// C = activation(A @ B + bias + addend), for one panel of B.
///
/// A row of A is `segments` runs of `depth` numbers. Run s of row r starts at
/// `a + row_offsets[r] + segment_offsets[s]`, which describes a convolution's patches without
/// copying them. Null `row_offsets` means `r * a_stride`.
struct Panel {
  const float* a;
  int64_t a_stride;
  const int64_t* row_offsets;
  const int64_t* segment_offsets;
  int64_t segments;
  int64_t depth;
  /// `segments * depth` rows, each of `columns` rounded up to whole vectors.
  const float* b;
  float* c;
  int64_t c_stride;
  int64_t rows;
  int64_t columns;  ///< At most `Kernels::panel_width`.
  const float* bias;
  const float* addend;  ///< Laid out like C, and may be C.
  Activation activation;
  /// Memory to bring into the cache meanwhile.
  const void* upcoming;
  int64_t upcoming_bytes;
};

constexpr int64_t kMaxPanelWidth = 64;

/// rows[i] * columns[j], for each element of a block. Null `rows` stands for zeros.
struct OuterProduct {
  const int32_t* rows;
  const int32_t* columns;
};

/// A Panel whose numbers are 32-bit words of `Kernels::word_codes` codes each: unsigned in A, and
/// signed in B. The sums are A @ B + starts + terms, and wrap. C is those in int32, or, if there
/// are scales, activation(sums * scales + bias + addend) in float32.
struct IntegerPanel {
  const uint8_t* a;
  int64_t a_stride;
  const int64_t* row_offsets;
  const int64_t* segment_offsets;
  int64_t segments;
  int64_t depth;
  const int32_t* b;
  void* c;
  int64_t c_stride;
  int64_t rows;
  int64_t columns;
  // In these three, the columns are rounded up to whole vectors.
  const int32_t* starts;
  OuterProduct terms[2];
  const float* scales;

  const float* bias;
  const float* addend;
  Activation activation;
  const void* upcoming;
  int64_t upcoming_bytes;
};

/// A number is (code - zero) * scale. A code is in the low `bits` bits of a byte.
struct Coding {
  const float* scale;
  const float* zero;
  int64_t step;  ///< 1 if each element has its own scale and zero point, and 0 if they share them.
  int bits;
  bool is_signed;
};

struct Interval {
  float low;
  float high;
};

/// Neighbouring output pixels whose windows have the same taps inside the image. Channels are last.
struct WindowRun {
  const float* input;  ///< The first pixel's first tap.
  int64_t input_step;  ///< From one pixel's window to the next one's.
  const int64_t* tap_offsets;
  int64_t taps;
  float* output;
  int64_t pixels;
  int64_t channels;
};

/// One block of keys in a softmax that is taken block by block.
struct ScoreBlock {
  float* scores;  ///< Replaced by the exponentials.
  int64_t stride;
  int64_t rows;
  int64_t keys;
  float scale;
  const float* bias;
  int64_t bias_stride;
  // One for each row.
  float* max;         ///< Of all scores so far; starts at minus infinity.
  float* sum;         ///< Of all exponentials so far; starts at zero.
  float* correction;  ///< Set to the factor that earlier blocks' results need.
};

struct Norm {
  int64_t length;
  const float* scale;
  const float* bias;  ///< May be null.
  float epsilon;
  bool centres;  ///< False for an RMS norm.
};

struct Kernels {
  int64_t lanes;
  int64_t panel_width;
  int64_t tile_rows;

  void (*multiply_panel)(const Panel&);
  /// Lays out `columns` columns of B as a panel, whatever its strides. It may be unaligned.
  void (*pack_panel)(const float* b, int64_t row_stride, int64_t column_stride, int64_t rows,
                     int64_t columns, float* panel);
  /// target[j][i] = source[i][j], for any 4-byte type.
  void (*transpose)(const float* source, int64_t source_stride, int64_t rows, int64_t columns,
                    float* target, int64_t target_stride);

  /// 4 where the CPU multiplies bytes exactly, and otherwise 2, of 16 bits each.
  int64_t word_codes;
  void (*multiply_integer_panel)(const IntegerPanel&);
  /// The sum of the codes in each row of A.
  void (*sum_code_rows)(const IntegerPanel&, int32_t* sums);
  /// Lays out `columns` columns of B as a panel, taking 128 from unsigned codes, and adds each
  /// column to its place in `sums`, which has whole vectors.
  void (*pack_codes)(const uint8_t* b, int64_t row_stride, int64_t rows, int64_t columns,
                     bool is_signed, int32_t* panel, int32_t* sums);

  /// Rounds ties to even, and saturates.
  void (*quantize)(const Coding&, const float* x, uint8_t* codes, int64_t count);
  void (*dequantize)(const Coding&, const uint8_t* codes, float* y, int64_t count);
  /// The smallest that holds zero and all the numbers that are not NaN.
  Interval (*interval)(const float* x, int64_t count);

  // In these the output may be an input.

  void (*unary)(Activation, const float* x, float* y, int64_t count);
  /// Each step is 1, or 0 to repeat one number.
  void (*binary)(Operator, const float* a, int64_t a_step, const float* b, int64_t b_step, float* y,
                 int64_t count);
  void (*scale_rows)(float* x, int64_t stride, int64_t rows, int64_t columns, const float* factors);
  void (*softmax)(const float* x, float* y, int64_t rows, int64_t length, bool logarithm);
  void (*softmax_block)(const ScoreBlock&);
  void (*normalize)(const Norm&, const float* x, float* y, int64_t rows);

  /// Over `count` numbers, at least one, with kAdd, kMax or kMin.
  float (*reduce)(Operator, const float* x, int64_t count);
  /// The same down each column.
  void (*reduce_columns)(Operator, const float* x, int64_t stride, int64_t rows, int64_t columns,
                         float* y);

  /// Tap t is multiplied by the `channels` weights at `weights + weight_offsets[t]`.
  void (*depthwise)(const WindowRun&, const float* weights, const int64_t* weight_offsets,
                    const float* bias, Activation);
  void (*max_pool)(const WindowRun&);
  void (*sum_pool)(const WindowRun&, float factor);

  /// Does nothing but independent multiply-adds, for measuring the peak. Returns how many
  /// operations.
  double (*saturate_fma)(int64_t rounds);
};

}  // namespace onward::cpu::simd
