// Products with block-quantized weights. Instruction sets with a dot product of bytes compile this
// file again.

#include "providers/cpu/simd/blocks.h"
#include "providers/cpu/simd/byte_products.h"
#include "providers/cpu/simd/fold.h"
#include "providers/cpu/simd/tile.h"

HWY_BEFORE_NAMESPACE();
namespace onward::cpu::simd::ONWARD_ISA {
namespace {

constexpr int64_t kWidth = kPanelVectors * kLanes;
constexpr int64_t kSpan = CodedSpan::kLength;
constexpr int kSpanWords = kSpan / 4;
/// A panel is fetched this many words ahead. The hardware alone stops at the end of each small
/// page.
constexpr int64_t kAhead = 512;

template <class Body>
ONWARD_INLINE void with_bits(const BlockFormat& format, const Body& body) {
  if (format.bits == 2) body.template operator()<2>();
  if (format.bits == 4) body.template operator()<4>();
  if (format.bits == 8) body.template operator()<8>();
}

ONWARD_INLINE IntVec shift_right(IntVec x, int bits) {
  constexpr hn::RebindToUnsigned<IntTag> kUnsigned;
  return hn::BitCast(kIntTag, hn::ShiftRightSame(hn::BitCast(kUnsigned, x), bits));
}

/// Returns `x`, and keeps the compiler from reordering the sums that it is a step of. That would
/// take more registers than there are.
ONWARD_INLINE IntVec in_register(IntVec x) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR
  asm volatile("" : "+v"(x.raw));
#endif
  return x;
}

/// Walks along a panel.
class Reader {
 public:
  ONWARD_INLINE explicit Reader(const BlockPanel& p)
      : at_(static_cast<const int32_t*>(p.b)), format_(p.format) {}

  ONWARD_INLINE void start_block() {
    header_ = at_;
    __builtin_prefetch(at_ + kAhead);
    at_ += header_words();
  }
  ONWARD_INLINE int64_t block_words() const {
    return header_words() + format_.block_size * format_.bits / 32 * kWidth;
  }
  ONWARD_INLINE Vec scales(int v) const { return numbers(v); }
  ONWARD_INLINE Vec zeros(int v) const {
    return format_.has_zeros ? numbers(kPanelVectors + v)
                             : splat(static_cast<float>(1 << (format_.bits - 1)));
  }

  /// Returns the next rows of codes.
  template <int kRows>
  ONWARD_INLINE const int32_t* take() {
    ONWARD_UNROLL for (int i = 0; i < kRows * kWidth; i += kCacheLine / 4)
        __builtin_prefetch(at_ + kAhead + i);
    at_ += kRows * kWidth;
    return at_ - kRows * kWidth;
  }

  ONWARD_INLINE void skip(int64_t rows) { at_ += rows * kWidth; }

  /// Returns a reader at the same place of another panel.
  ONWARD_INLINE Reader shifted(int64_t words) const {
    Reader other = *this;
    other.at_ += words;
    other.header_ += words;
    return other;
  }

 private:
  ONWARD_INLINE int64_t header_words() const {
    return (format_.has_zeros ? 2 : 1) * (format_.is_narrow ? kWidth / 2 : kWidth);
  }
  ONWARD_INLINE Vec numbers(int v) const {
    if (!format_.is_narrow) return hn::BitCast(kTag, load(header_ + v * kLanes));
    const IntVec pairs = load(header_ + v / 2 * kLanes);
    return hn::BitCast(kTag,
                       v % 2 == 0 ? hn::ShiftLeft<16>(pairs) : hn::And(pairs, splat_int(-0x10000)));
  }

  const int32_t* at_;
  const int32_t* header_ = nullptr;
  BlockFormat format_;
};

/// Adds up each row's vectors of sums, and writes C.
void finish(const BlockPanel& p, const Vec* sums) {
  for_each_span(p.columns, [&](auto span) {
    const Vec bias = p.bias != nullptr ? span.get(p.bias) : splat(0);
    for (int64_t row = 0; row < p.rows; ++row) {
      Vec y = sums[row * kPanelVectors + span.start / kLanes] + bias;
      if (p.addend != nullptr) {
        const Vec other = span.get(p.addend + row * p.c_stride);
        y = p.multiplies ? y * other : y + other;
      }
      span.put(y, p.c + row * p.c_stride);
    }
  });
  if (p.activation.function != Function::kIdentity)
    activate_block(p.activation, p.c, p.c_stride, p.rows, p.columns);
}

// What follows takes A in 8 bits. A word of codes comes apart into *planes*, each with one code in
// every byte.

template <int kBits>
ONWARD_INLINE void order_by_planes(float* words) {
  constexpr int kPlanes = 8 / kBits;
  constexpr auto source = [](int i) {
    return (i / 4 / kPlanes * 4 + i % 4) * kPlanes + i / 4 % kPlanes;
  };
  int8_t codes[kSpan];
  __builtin_memcpy(codes, words, kSpan);
  auto* ordered = reinterpret_cast<int8_t*>(words);
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < kSpan; ++i) ordered[i] = codes[source(i)];
#else
  constexpr hn::Full128<int8_t> kSixteen;
  int8_t sources[16];
  ONWARD_UNROLL for (int i = 0; i < 16; ++i) sources[i] = static_cast<int8_t>(source(i));
  ONWARD_UNROLL for (int i = 0; i < kSpan; i += 16) {
    hn::StoreU(hn::TableLookupBytes(hn::LoadU(kSixteen, codes + i), hn::LoadU(kSixteen, sources)),
               kSixteen, ordered + i);
  }
#endif
}

/// Each step is a long chain, so a batch of spans takes it before the next, and their chains
/// overlap.
template <int kBits>
void code_spans(float zero, const float* x, int64_t count, CodedSpan* spans, int64_t stride) {
  constexpr int64_t kBatch = 16;
  constexpr hn::Rebind<int8_t, Tag> kSignedBytes;
  for (; count > 0; count -= kBatch, x += kBatch * kSpan, spans += kBatch * stride) {
    const int64_t batch = least(count, kBatch);
    float inverses[kBatch];
    for (int64_t j = 0; j < batch; ++j) {
      Vec sizes = splat(0);
      ONWARD_UNROLL for (int i = 0; i < kSpan; i += kLanes) sizes =
          hn::Max(sizes, hn::Abs(load(x + j * kSpan + i)));
      const float largest = max_of(sizes);
      inverses[j] = largest > 1e-30F ? 127 / largest : 0;
      spans[j * stride].scale = largest / 127;
    }
    for (int64_t j = 0; j < batch; ++j) {
      CodedSpan& span = spans[j * stride];
      Vec sums = splat(0);  // A NaN reaches the result through these.
      ONWARD_UNROLL for (int i = 0; i < kSpan; i += kLanes) {
        const Vec code = hn::Round(load(x + j * kSpan + i) * splat(inverses[j]));
        sums = sums + code;
        hn::StoreU(hn::DemoteTo(kSignedBytes, hn::NearestInt(code)), kSignedBytes,
                   reinterpret_cast<int8_t*>(span.words) + i);
      }
      span.offset = -zero * span.scale * sum_of(sums);
    }
    for (int64_t j = 0; j < batch; ++j) order_by_planes<kBits>(spans[j * stride].words);
  }
}

/// SpanWeights holds what a span of a panel has for `kVectors` of its vectors.
template <int kBits, bool kHasZeros, int kVectors>
class SpanWeights {
 public:
  ONWARD_INLINE SpanWeights(const Reader& reader, const int32_t* codes, int first)
      : codes_(codes + first * kLanes) {
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
      scales_[v] = reader.scales(first + v);
      if constexpr (kHasZeros) zeros_[v] = reader.zeros(first + v) - splat(Products::kShift);
    }
  }

  /// Returns the plane that multiplies word `i` of a span of A.
  ONWARD_INLINE IntVec plane(int v, int i) const {
    constexpr int kPlanes = 8 / kBits;
    const IntVec word = load(codes_ + i / kPlanes * kWidth + v * kLanes);
    if constexpr (kBits < 8) {
      return hn::And(shift_right(word, i % kPlanes * kBits),
                     splat_int(0x01010101 * ((1 << kBits) - 1)));
    } else {
      return hn::Xor(word, splat_int(static_cast<int32_t>(0x01010101U * Products::kShift)));
    }
  }

  /// `planes(v, i)` gives what `plane` does.
  template <class Planes>
  ONWARD_INLINE void add_product(const CodedSpan& span, const Planes& planes, Vec* sums) const {
    IntVec dots[kVectors];
    ONWARD_UNROLL for (IntVec& dot : dots) dot = splat_int(0);
    ONWARD_UNROLL for (int i = 0; i < kSpanWords; ++i) {
      // The word is broadcast as a float, since AMD's broadcast of an integer takes an arithmetic
      // unit too.
      const IntVec word = hn::BitCast(kIntTag, splat_word(span.words + i));
      ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
        dots[v] = Products::add(dots[v], planes(v, i), word);
        if constexpr (!kHas32Registers) dots[v] = in_register(dots[v]);
      }
    }
    add_dots(span, dots, sums);
  }

  /// Does the same for up to `kRows` rows, whose sums are `kPanelVectors` apart.
  template <int kRows>
  ONWARD_INLINE void add_products(int64_t rows, const CodedSpan* spans,
                                  const IntVec (&planes)[kSpanWords][kVectors], Vec* sums) const {
    if constexpr (kRows > 1) {
      if (rows < kRows) return add_products<kRows - 1>(rows, spans, planes, sums);
    }
    IntVec dots[kRows][kVectors];
    ONWARD_UNROLL for (int i = 0; i < kSpanWords; ++i) {
      IntVec own[kVectors];
      ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) own[v] = in_register(planes[i][v]);
      ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
        const IntVec word = hn::BitCast(kIntTag, splat_word(spans[r].words + i));
        ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) dots[r][v] =
            in_register(Products::add(i > 0 ? dots[r][v] : splat_int(0), own[v], word));
      }
    }
    ONWARD_UNROLL for (int r = 0; r < kRows; ++r)
        add_dots(spans[r], dots[r], sums + r * kPanelVectors);
  }

 private:
  using Products = ByteProducts<kBits>;

  ONWARD_INLINE void add_dots(const CodedSpan& span, const IntVec (&dots)[kVectors],
                              Vec* sums) const {
    const Vec offset = splat(span.offset);
    ONWARD_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Vec dot = hn::MulAdd(hn::ConvertTo(kTag, Products::total(dots[v])), splat(span.scale),
                                 kHasZeros ? offset * zeros_[v] : offset);
      sums[v] = hn::MulAdd(dot, scales_[v], sums[v]);
    }
  }

  const int32_t* codes_;
  Vec scales_[kVectors];
  Vec zeros_[kVectors];
};

/// Calls `body(reader, codes)` for each span of the panel.
template <int kBits, class Body>
ONWARD_INLINE void for_each_span_of_a(const BlockPanel& p, const Body& body) {
  Reader reader(p);
  for (int64_t block = p.blocks, size = p.format.block_size; block > 0; --block) {
    reader.start_block();
    for (int64_t k = 0; k < size; k += kSpan) body(reader, reader.take<kBits>());
  }
}

/// The sums stay in registers, and the weights go past. Several panels are read side by side, since
/// the hardware fetches several streams faster than one.
template <int kBits, bool kHasZeros, int kPanels = kRowPanels>
void multiply_one_row(BlockPanel p) {
  if constexpr (kPanels > 1) {
    if (p.panels < kPanels) return multiply_one_row<kBits, kHasZeros, kPanels - 1>(p);
  }
  Vec sums[kPanels][kPanelVectors];
  ONWARD_UNROLL for (auto& panel : sums) { ONWARD_UNROLL for (Vec& sum : panel) sum = splat(0); }
  const auto* a = static_cast<const CodedSpan*>(p.a);
  const int64_t stride = p.panel_step * p.blocks * Reader(p).block_words();
  Reader first(p);
  for (int64_t block = p.blocks; block > 0; --block) {
    first.start_block();
    for (int64_t k = 0; k < p.format.block_size; k += kSpan, ++a) {
      ONWARD_UNROLL for (int i = 0; i < kPanels; ++i) {
        Reader reader = first.shifted(i * stride);
        const SpanWeights<kBits, kHasZeros, kPanelVectors> weights(reader, reader.take<kBits>(), 0);
        weights.add_product(
            *a, [&](int v, int word) { return weights.plane(v, word); }, sums[i]);
      }
      first.skip(kBits);
    }
  }
  for (const auto& panel : sums) {
    finish(p, panel);
    p.c += p.panel_step * kWidth;
    if (p.bias != nullptr) p.bias += p.panel_step * kWidth;
    if (p.addend != nullptr) p.addend += p.panel_step * kWidth;
  }
}

/// Tiles of rows read the weights from memory. Holding those in registers, with single rows going
/// past, makes each row one long chain. That is slower by a fifth on a Zen 3, and by a few
/// percent on a Zen 5.
template <int kBits, bool kHasZeros>
ONWARD_INLINE void add_span(const Reader& reader, const int32_t* codes, const CodedSpan* a,
                            int64_t rows, Vec* sums) {
  constexpr int kRows = kHas32Registers ? 3 : 5;
  const SpanWeights<kBits, kHasZeros, kPanelVectors> weights(reader, codes, 0);
  IntVec planes[kSpanWords][kPanelVectors];
  ONWARD_UNROLL for (int i = 0; i < kSpanWords; ++i) {
    ONWARD_UNROLL for (int v = 0; v < kPanelVectors; ++v) planes[i][v] = weights.plane(v, i);
  }
  const auto add = [&](int64_t count) __attribute__((always_inline)) {
    asm volatile("" : "+m"(planes));
    weights.template add_products<kRows>(count, a, planes, sums);
  };
  for (; rows >= kRows; rows -= kRows, a += kRows, sums += kRows * kPanelVectors) add(kRows);
  if (rows > 0) add(rows);
}

/// A span's weights are taken apart once for all the rows, so that costs next to nothing.
template <int kBits, bool kHasZeros>
void multiply_spans(const BlockPanel& p) {
  const int64_t rows = p.rows;
  if (rows == 1) return multiply_one_row<kBits, kHasZeros>(p);
  Vec sums[kMaxBlockRows * kPanelVectors];
  for (int64_t i = 0; i < rows * kPanelVectors; ++i) sums[i] = splat(0);
  const auto* a = static_cast<const CodedSpan*>(p.a);
  for_each_span_of_a<kBits>(p, [&](const Reader& reader, const int32_t* codes) {
    add_span<kBits, kHasZeros>(reader, codes, a, rows, sums);
    a += rows;
  });
  finish(p, sums);
}

// What follows takes A in float32. A code is masked but not shifted down, since its number of A has
// been divided to suit. The last of a word is shifted, being where the sign is.

void prepare_row(const BlockFormat& format, const float* x, int64_t blocks, float* prepared) {
  constexpr int kPeriod = 16;
  float factors[kPeriod];
  for (int i = 0; i < kPeriod; ++i) {
    const int bit = i * format.bits % 32;
    factors[i] = bit + format.bits < 32 ? 1 / static_cast<float>(1 << bit) : 1;
  }
  const int64_t size = format.block_size;
  const auto zero = static_cast<float>(format.has_zeros ? 1 : 1 << (format.bits - 1));
  for (; blocks > 0; --blocks, x += size, prepared += size + 1) {
    for (int64_t i = 0; i < size; i += kLanes)
      store(load(x + i) * load(factors + i % kPeriod), prepared + i);
    // This is what a zero point adds to the product: the format's own, or else one of 1.
    prepared[size] = -zero * sum_over(size, [&](auto span) { return span.get(x); });
  }
}

/// Returns code `i` of each word, as `prepare_row` expects it.
template <int kBits>
ONWARD_INLINE Vec masked_code(IntVec word, int i) {
  return hn::ConvertTo(kTag, i + 1 < 32 / kBits
                                 ? hn::And(word, splat_int(((1 << kBits) - 1) << i * kBits))
                                 : shift_right(word, 32 - kBits));
}

/// Returns what a block's product with its codes starts from. `offset` is the prepared row's number
/// for the block.
ONWARD_INLINE Vec start_of_block(bool has_zeros, float offset, Vec zeros) {
  return has_zeros ? splat(offset) * zeros : splat(offset);
}

/// A block's terms are added in one chain, so several blocks go side by side to hide its latency.
template <int kBits, bool kHasZeros, int kBlocks>
ONWARD_INLINE void add_blocks(Reader& reader, const float*& a, int64_t size,
                              Vec (&totals)[kPanelVectors]) {
  constexpr int kCodes = 32 / kBits;
  const int64_t stride = reader.block_words();
  Reader first = reader;
  first.start_block();
  Vec dots[kBlocks][kPanelVectors];
  Reader header = reader;
  ONWARD_UNROLL for (int b = 0; b < kBlocks; ++b) {
    header.start_block();
    header.skip(size / kCodes);
    ONWARD_UNROLL for (int v = 0; v < kPanelVectors; ++v) dots[b][v] =
        start_of_block(kHasZeros, a[b * (size + 1) + size], header.zeros(v));
  }
  for (int64_t k = 0; k < size; k += kCodes) {
    const int32_t* words = first.take<1>();
    ONWARD_UNROLL for (int b = 0; b < kBlocks; ++b) {
      ONWARD_UNROLL for (int i = 0; b > 0 && i < kWidth; i += kCacheLine / 4)
          __builtin_prefetch(words + b * stride + kAhead + i);
      ONWARD_UNROLL for (int i = 0; i < kCodes; ++i) {
        const Vec x = splat(a[b * (size + 1) + k + i]);
        ONWARD_UNROLL for (int v = 0; v < kPanelVectors; ++v) dots[b][v] =
            hn::MulAdd(masked_code<kBits>(load(words + b * stride + v * kLanes), i), x, dots[b][v]);
      }
    }
  }
  ONWARD_UNROLL for (int b = 0; b < kBlocks; ++b, a += size + 1) {
    reader.start_block();
    reader.skip(size / kCodes);
    ONWARD_UNROLL for (int v = 0; v < kPanelVectors; ++v) totals[v] =
        hn::MulAdd(dots[b][v], reader.scales(v), totals[v]);
  }
}

template <int kBits, bool kHasZeros>
void multiply_row(const BlockPanel& p) {
  constexpr int kTogether = 2;
  const auto* a = static_cast<const float*>(p.a);
  Vec totals[kPanelVectors];
  ONWARD_UNROLL for (Vec& total : totals) total = splat(0);
  Reader reader(p);
  for (int64_t i = p.blocks / kTogether; i > 0; --i)
    add_blocks<kBits, kHasZeros, kTogether>(reader, a, p.format.block_size, totals);
  for (int64_t i = p.blocks % kTogether; i > 0; --i)
    add_blocks<kBits, kHasZeros, 1>(reader, a, p.format.block_size, totals);
  finish(p, totals);
}

/// Writes each block as floats: its rows of codes, a row of zero points and a row of scales.
template <int kBits>
void expand_blocks(Reader& reader, int64_t blocks, int64_t size, float* panel) {
  constexpr int kCodes = 32 / kBits;
  for (; blocks > 0; --blocks, panel += 2 * kWidth) {
    reader.start_block();
    for (int64_t k = 0; k < size; k += kCodes, panel += kCodes * kWidth) {
      const int32_t* words = reader.take<1>();
      ONWARD_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
        const IntVec word = load(words + v * kLanes);
        ONWARD_UNROLL for (int i = 0; i < kCodes; ++i)
            store(masked_code<kBits>(word, i), panel + i * kWidth + v * kLanes);
      }
    }
    ONWARD_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
      store(reader.zeros(v), panel + v * kLanes);
      store(reader.scales(v), panel + kWidth + v * kLanes);
    }
  }
}

/// Adds the product of some rows of A and expanded blocks to those rows' totals.
template <bool kHasZeros, int kRows = 6>
void add_expanded(int64_t rows, const float* a, int64_t a_stride, const float* panel,
                  int64_t blocks, int64_t size, Vec* totals) {
  if constexpr (kRows > 1) {
    if (rows < kRows)
      return add_expanded<kHasZeros, kRows - 1>(rows, a, a_stride, panel, blocks, size, totals);
  }
  for (; blocks > 0; --blocks, ++a, panel += 2 * kWidth) {
    Vec dots[kRows][kPanelVectors];
    ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
      ONWARD_UNROLL for (int v = 0; v < kPanelVectors; ++v) dots[r][v] = start_of_block(
          kHasZeros, a[r * a_stride + size], load(panel + size * kWidth + v * kLanes));
    }
    _Pragma("GCC unroll 4") for (const float* end = a + size; a != end; ++a, panel += kWidth) {
      Vec codes[kPanelVectors];
      ONWARD_UNROLL for (int v = 0; v < kPanelVectors; ++v) codes[v] = load(panel + v * kLanes);
      ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
        const Vec x = splat(a[r * a_stride]);
        ONWARD_UNROLL for (int v = 0; v < kPanelVectors; ++v) dots[r][v] =
            hn::MulAdd(codes[v], x, dots[r][v]);
      }
    }
    // Without this, GCC keeps a second copy of the totals on the stack, and stores to both.
    asm volatile("" ::: "memory");
    ONWARD_UNROLL for (int r = 0; r < kRows; ++r) {
      ONWARD_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
        Vec& total = totals[r * kPanelVectors + v];
        total = hn::MulAdd(dots[r][v], load(panel + kWidth + v * kLanes), total);
      }
    }
  }
}

template <int kBits>
void multiply_rows(const BlockPanel& p, float* buffer) {
  const int64_t size = p.format.block_size;
  const int64_t chunk = expanded_blocks(size);
  const int64_t a_stride = p.blocks * (size + 1);
  Vec totals[kMaxBlockRows * kPanelVectors];
  for (int64_t i = 0; i < p.rows * kPanelVectors; ++i) totals[i] = splat(0);
  Reader reader(p);
  for (int64_t block = 0; block < p.blocks; block += chunk) {
    const int64_t blocks = least(chunk, p.blocks - block);
    expand_blocks<kBits>(reader, blocks, size, buffer);
    const float* a = static_cast<const float*>(p.a) + block * (size + 1);
    for (int64_t row = 0, tiles = (p.rows + 5) / 6; tiles > 0; --tiles) {
      const int64_t rows = (p.rows - row) / tiles;
      (p.format.has_zeros ? add_expanded<true>
                          : add_expanded<false>)(rows, a + row * a_stride, a_stride, buffer, blocks,
                                                 size, totals + row * kPanelVectors);
      row += rows;
    }
  }
  finish(p, totals);
}

}  // namespace

void add_block_gemm(Kernels& table) {
  table.blocks = {
      .code_spans =
          [](const BlockFormat& format, const float* x, int64_t count, CodedSpan* spans,
             int64_t stride) {
            with_bits(format, [&]<int kBits>() {
              const int middle = (1 << (kBits - 1)) - ByteProducts<kBits>::kShift;
              code_spans<kBits>(format.has_zeros ? 1 : middle, x, count, spans, stride);
            });
          },
      .multiply_spans =
          [](const BlockPanel& p) {
            with_bits(p.format, [&]<int kBits>() {
              p.format.has_zeros ? multiply_spans<kBits, true>(p) : multiply_spans<kBits, false>(p);
            });
          },
      .prepare_row = prepare_row,
      .multiply_row =
          [](const BlockPanel& p) {
            with_bits(p.format, [&]<int kBits>() {
              p.format.has_zeros ? multiply_row<kBits, true>(p) : multiply_row<kBits, false>(p);
            });
          },
      .multiply_rows =
          [](const BlockPanel& p, float* buffer) {
            with_bits(p.format, [&]<int kBits>() { multiply_rows<kBits>(p, buffer); });
          }};
}

}  // namespace onward::cpu::simd::ONWARD_ISA
HWY_AFTER_NAMESPACE();
