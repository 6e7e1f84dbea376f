// Pack and Unpack.

#include "ops/quantized/bit_packing.h"
#include "providers/cpu/kernels/table.h"

#include <algorithm>

namespace onward::cpu {
namespace {

/// PackedLines describes a tensor of codes, and the tensor of words that holds them, along the
/// packed axis.
struct PackedLines {
  PackedLines(const Node& node, const Shape& code_shape, const Shape& word_shape)
      : group(ops::code_group(node)) {
    const int64_t axis = resolve_axis(node.integer("axis"), std::ssize(code_shape));
    codes = code_shape[axis];
    words = word_shape[axis];
    step = product(code_shape, axis + 1);
    count = product(code_shape, 0, axis) * step;
  }

  /// Calls `body(first code, first word)` for each.
  void for_each(Team& team, FunctionRef<void(int64_t, int64_t)> body) const {
    team.for_ranges(count, 8 * static_cast<double>(codes), [&](int64_t i, int64_t end) {
      for (; i < end; ++i) {
        body(i / step * codes * step + i % step, i / step * words * step + i % step);
      }
    });
  }

  ops::CodeGroup group;
  int64_t codes;
  int64_t words;
  int64_t step;
  int64_t count;
};

/// Cuts `bits` bits from `position` on where words end. Calls `body(word, bit in the word, bit
/// in the number)` for each piece.
template <class Word, class Body>
void for_each_piece(int64_t position, int64_t bits, const Body& body) {
  constexpr int64_t kWordBits = 8 * sizeof(Word);
  for (int64_t done = 0; done < bits;) {
    const int64_t bit = (position + done) % kWordBits;
    body((position + done) / kWordBits, bit, done);
    done += kWordBits - bit;
  }
}

template <class Word>
void pack_line(const PackedLines& lines, const uint8_t* codes, Word* words) {
  const auto [radix, size, bits] = lines.group;
  for (int64_t i = 0; i < lines.words; ++i) words[i * lines.step] = 0;
  for (int64_t first = 0; first < lines.codes; first += size) {
    uint64_t number = 0;
    for (int64_t i = std::min(first + size, lines.codes) - 1; i >= first; --i) {
      const uint64_t code = codes[i * lines.step];
      require(code < radix, "expected codes below {}, got {}", radix, code);
      number = number * radix + code;
    }
    for_each_piece<Word>(first / size * bits, bits, [&](int64_t word, int64_t bit, int64_t done) {
      words[word * lines.step] |= static_cast<Word>(number >> done << bit);
    });
  }
}

template <class Word>
void unpack_line(const PackedLines& lines, const Word* words, uint8_t* codes) {
  const auto [radix, size, bits] = lines.group;
  for (int64_t first = 0; first < lines.codes; first += size) {
    uint64_t number = 0;
    for_each_piece<Word>(first / size * bits, bits, [&](int64_t word, int64_t bit, int64_t done) {
      number |= uint64_t{words[word * lines.step]} >> bit << done;
    });
    number &= (uint64_t{1} << bits) - 1;
    uint64_t rest = number;
    for (int64_t i = first; i < first + size; ++i, rest /= radix) {
      if (i < lines.codes) codes[i * lines.step] = static_cast<uint8_t>(rest % radix);
    }
    require(rest == 0, "expected a number of {} digits in base {}, got {}", size, radix, number);
  }
}

Launch pack_codes(Setup& s) {
  return visit_types<uint8_t, uint32_t>(s.out_dtype(), [&]<class Word>() -> Launch {
    return [lines = PackedLines(s.node, s.shape(), s.out_shape())](const Call& call) {
      lines.for_each(call.team(), [&](int64_t code, int64_t word) {
        pack_line(lines, call.in<uint8_t>(0) + code, call.out<Word>() + word);
      });
    };
  });
}

Launch unpack_codes(Setup& s) {
  return visit_types<uint8_t, uint32_t>(s.dtype(), [&]<class Word>() -> Launch {
    return [lines = PackedLines(s.node, s.out_shape(), s.shape())](const Call& call) {
      lines.for_each(call.team(), [&](int64_t code, int64_t word) {
        unpack_line(lines, call.in<Word>(0) + word, call.out<uint8_t>() + code);
      });
    };
  });
}

}  // namespace

void add_bit_packing(KernelTable& table) {
  table.add("Pack", any_type, pack_codes);
  table.add("Unpack", any_type, unpack_codes);
}

}  // namespace onward::cpu
