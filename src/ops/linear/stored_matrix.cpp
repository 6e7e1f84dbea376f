#include "ops/linear/stored_matrix.h"

#include <array>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/function_ref.h"
#include "base/numbers/block_rounding.h"
#include "base/numbers/convert.h"

namespace onward::ops {
namespace {

using Coding = StoredMatrix::Coding;

/// These are twice the numbers of E2M1, so that they are integers.
constexpr std::array<int, 16> kDoubledE2m1 = {0, 1,  2,  3,  4,  6,  8,  12,
                                              0, -1, -2, -3, -4, -6, -8, -12};

void read_as_floats(const Tensor& tensor, int64_t first, int64_t count, float* target) {
  const size_t size = size_of(tensor.dtype());
  const std::byte* start = tensor.bytes() + first * size;
  if (reinterpret_cast<uintptr_t>(start) % size == 0)
    return convert(tensor.dtype(), start, DType::kFloat32, target, count);
  read_as_floats(tensor.part(first, {count}).clone(), 0, count, target);
}

/// Calls `body(tensor, begin, end)` for the rows of each of the floats' tensors that lie in a
/// range.
void for_each_part(const StoredMatrix& matrix, int64_t begin, int64_t end,
                   FunctionRef<void(const Tensor&, int64_t, int64_t)> body) {
  for (const Tensor& tensor : matrix.tensors) {
    const int64_t rows = tensor.shape()[matrix.is_transposed ? 1 : 0];
    if (begin < rows && end > 0) body(tensor, std::max<int64_t>(begin, 0), std::min(end, rows));
    begin -= rows;
    end -= rows;
  }
}

BlockRows mxfp4_as_bytes(const StoredMatrix& matrix, int64_t begin, int64_t end) {
  const int64_t depth = matrix.depth();
  const int64_t count = (end - begin) * depth;
  const uint8_t* pairs = matrix.tensors[0].data<uint8_t>() + begin * depth / 2;
  const uint8_t* powers = matrix.tensors[1].data<uint8_t>() + begin * depth / kRoundedBlock;
  BlockRows rows = {std::vector<uint8_t>(count), std::vector<float>(count / kRoundedBlock)};
  for (int64_t i = 0; i < count / 2; ++i) {
    rows.codes[2 * i] = 128 + kDoubledE2m1[pairs[i] & 15];
    rows.codes[2 * i + 1] = 128 + kDoubledE2m1[pairs[i] >> 4];
  }
  for (size_t i = 0; i < rows.scales.size(); ++i)
    rows.scales[i] = powers[i] == 255 ? NAN : std::ldexp(1.0F, powers[i] - 128);
  return rows;
}

BlockRows copy_integers(const StoredMatrix& matrix, int64_t begin, int64_t end) {
  const int64_t blocks = ceil_div(matrix.depth(), matrix.code_block());
  const int64_t bytes = matrix.tensors[0].shape()[1];
  const int64_t padded = blocks * matrix.code_block() * matrix.bits / 8;
  BlockRows rows = {std::vector<uint8_t>((end - begin) * padded)};
  for (int64_t row = begin; row < end; ++row) {
    std::copy_n(matrix.tensors[0].data<uint8_t>() + row * bytes, bytes,
                &rows.codes[(row - begin) * padded]);
  }
  const auto for_each_block = [&](const Tensor& tensor) {
    const int64_t given = tensor.shape()[1];
    std::vector<float> numbers((end - begin) * blocks);
    read_as_floats(tensor, begin * given, (end - begin) * given, numbers.data());
    for (int64_t i = std::ssize(numbers) - 1; given == 1 && i > 0; --i)
      numbers[i] = numbers[i / blocks];
    return numbers;
  };
  rows.scales = for_each_block(matrix.tensors[1]);
  if (matrix.has_zeros()) rows.zeros = for_each_block(matrix.tensors[2]);
  return rows;
}

bool holds_exactly(DType dtype, const Tensor& tensor) {
  constexpr int64_t kPiece = int64_t{1} << 18;
  if (tensor.dtype() == dtype) return true;
  std::vector<float> numbers(std::min(kPiece, tensor.size()));
  std::vector<uint16_t> narrow(numbers.size());
  std::vector<float> rounded(numbers.size());
  for (int64_t first = 0; first < tensor.size(); first += kPiece) {
    const int64_t count = std::min(kPiece, tensor.size() - first);
    read_as_floats(tensor, first, count, numbers.data());
    convert(DType::kFloat32, numbers.data(), dtype, narrow.data(), count);
    convert(dtype, narrow.data(), DType::kFloat32, rounded.data(), count);
    tensor.part(first, {count}).release_pages();
    if (std::memcmp(numbers.data(), rounded.data(), count * sizeof(float)) != 0) return false;
  }
  return true;
}

}  // namespace

int64_t StoredMatrix::rows() const {
  if (coding == Coding::kPacked) return tensors[1].to_ints()[0];
  if (coding != Coding::kFloats) return tensors[0].shape()[0];
  int64_t total = 0;
  for (const Tensor& tensor : tensors) total += tensor.shape()[is_transposed ? 1 : 0];
  return total;
}

int64_t StoredMatrix::depth() const {
  if (coding == Coding::kPacked) return tensors[1].to_ints()[1];
  const int64_t length = tensors[0].shape()[is_transposed ? 0 : 1];
  return coding == Coding::kFloats ? length : length * 8 / (coding == Coding::kMxfp4 ? 4 : bits);
}

int64_t StoredMatrix::code_block() const { return block_size > 0 ? block_size : kRoundedBlock; }

void StoredMatrix::read_floats(int64_t begin, int64_t end, float* target) const {
  const int64_t length = depth();
  if (coding == Coding::kMxfp4) {
    const BlockRows exact = mxfp4_as_bytes(*this, begin, end);
    for (size_t i = 0; i < exact.codes.size(); ++i)
      target[i] = static_cast<float>(exact.codes[i] - 128) * exact.scales[i / kRoundedBlock];
    return;
  }
  for_each_part(*this, begin, end, [&](const Tensor& tensor, int64_t first, int64_t last) {
    const int64_t count = last - first;
    if (!is_transposed) read_as_floats(tensor, first * length, count * length, target);
    std::vector<float> line(is_transposed ? count : 0);
    for (int64_t k = 0; is_transposed && k < length; ++k) {
      read_as_floats(tensor, k * tensor.shape()[1] + first, count, line.data());
      for (int64_t i = 0; i < count; ++i) target[i * length + k] = line[i];
    }
    target += count * length;
  });
}

BlockRows StoredMatrix::read_blocks(int64_t begin, int64_t end) const {
  if (coding == Coding::kIntegers) return copy_integers(*this, begin, end);
  if (coding == Coding::kMxfp4 && code_bits() == 8) return mxfp4_as_bytes(*this, begin, end);
  const int64_t length = depth();
  const int64_t blocks = ceil_div(length, kRoundedBlock);
  const int64_t bytes = blocks * kRoundedBlock * bits / 8;
  const int64_t count = end - begin;
  std::vector<float> numbers(count * length);
  read_floats(begin, end, numbers.data());
  std::vector<float> padded(blocks * kRoundedBlock);
  BlockRows rows = {std::vector<uint8_t>(count * bytes), std::vector<float>(count * blocks)};
  for (int64_t i = 0; i < count; ++i) {
    std::copy_n(&numbers[i * length], length, padded.data());
    round_blocks(padded.data(), blocks, bits, &rows.codes[i * bytes], &rows.scales[i * blocks]);
  }
  return rows;
}

BlockRows StoredMatrix::read_all_blocks(Team& team) const {
  constexpr int64_t kRows = 64;
  const int64_t count = rows();
  const int64_t blocks = ceil_div(depth(), code_block());
  const int64_t bytes = blocks * code_block() * code_bits() / 8;
  BlockRows all = {std::vector<uint8_t>(count * bytes), std::vector<float>(count * blocks)};
  team.for_each(ceil_div(count, kRows), [&](int64_t i, int) {
    const BlockRows some = read_blocks(i * kRows, std::min((i + 1) * kRows, count));
    std::ranges::copy(some.codes, &all.codes[i * kRows * bytes]);
    std::ranges::copy(some.scales, &all.scales[i * kRows * blocks]);
  });
  return all;
}

size_t StoredMatrix::release(int64_t begin, int64_t end) const {
  size_t bytes = 0;
  const auto release_rows = [&](const Tensor& tensor, int64_t first, int64_t last) {
    const int64_t length = tensor.shape()[is_transposed ? 0 : 1];
    const Tensor rows = tensor.part(first * length, {last - first, length});
    bytes += rows.byte_size();
    (is_transposed ? tensor : rows).release_pages();
  };
  if (coding == Coding::kFloats) {
    for_each_part(*this, begin, end, release_rows);
  } else {
    for (const Tensor& tensor : tensors) release_rows(tensor, begin, end);
  }
  return bytes;
}

DType StoredMatrix::narrowest_type() const {
  const DType own = tensors[0].dtype();
  for (const DType dtype : {own, DType::kFloat16, DType::kBFloat16}) {
    const auto fits = [&](const Tensor& tensor) { return holds_exactly(dtype, tensor); };
    if (size_of(dtype) == 2 && std::ranges::all_of(tensors, fits)) return dtype;
  }
  return DType::kFloat32;
}

Tensor unpacked_zero_points(const Tensor& packed, const Shape& scales, int bits) {
  const int64_t length = scales.back();
  const int64_t bytes = ceil_div(length * bits, 8);
  const int64_t lines = product(scales) / length;
  require(packed.size() == lines * bytes, "expected {} bytes of zero points, got shape {}",
          lines * bytes, packed.shape());
  Tensor zeros(DType::kUInt8, scales);
  for (int64_t i = 0; i < zeros.size(); ++i) {
    const int64_t bit = i % length * bits;
    zeros.data<uint8_t>()[i] =
        packed.data<uint8_t>()[i / length * bytes + bit / 8] >> bit % 8 & ((1 << bits) - 1);
  }
  return zeros;
}

}  // namespace onward::ops
