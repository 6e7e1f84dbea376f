#include "providers/cpu/compute/signal/fft.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numbers>
#include <optional>

namespace onward::cpu {
namespace {

/// A pass costs its radix for each sample, so beyond this a convolution is cheaper.
constexpr int64_t kMaxRadix = 61;

std::optional<std::vector<int64_t>> small_factors(int64_t n) {
  std::vector<int64_t> factors;
  for (int64_t radix = 2; radix <= kMaxRadix; ++radix) {
    for (; n % radix == 0; n /= radix) factors.push_back(radix);
  }
  return n == 1 ? std::optional(std::move(factors)) : std::nullopt;
}

/// Returns exp(-2 pi i k / n), which is exact at quarter turns.
template <class T>
std::complex<T> root_of_unity(int64_t k, int64_t n) {
  constexpr std::array<std::complex<T>, 4> kQuarters = {{{1, 0}, {0, -1}, {-1, 0}, {0, 1}}};
  if (4 * k % n == 0) return kQuarters[4 * k / n];
  const auto turn = static_cast<double>(k) / static_cast<double>(n);
  return static_cast<std::complex<T>>(std::polar(1.0, -2 * std::numbers::pi * turn));
}

template <class T>
struct ComplexRun {
  T* real;
  T* imaginary;
};
template <class T>
ComplexRun(T*, T*) -> ComplexRun<T>;

template <class Signals>
auto run_at(Signals& signals, int64_t offset) {
  return ComplexRun{signals.real.data() + offset, signals.imaginary.data() + offset};
}

template <class T>
void scale(ComplexRun<T> x, std::complex<T> w, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const T real = x.real[i];
    x.real[i] = real * w.real() - x.imaginary[i] * w.imag();
    x.imaginary[i] = real * w.imag() + x.imaginary[i] * w.real();
  }
}

template <class T>
void add_scaled(ComplexRun<T> x, std::complex<T> w, T* __restrict real, T* __restrict imaginary,
                int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    real[i] += x.real[i] * w.real() - x.imaginary[i] * w.imag();
    imaginary[i] += x.real[i] * w.imag() + x.imaginary[i] * w.real();
  }
}

/// Writes a + b, and after it (a - b) * w.
template <class T>
void butterfly(ComplexRun<T> a, ComplexRun<T> b, std::complex<T> w, T* __restrict real,
               T* __restrict imaginary, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const T x = a.real[i] - b.real[i];
    const T y = a.imaginary[i] - b.imaginary[i];
    real[i] = a.real[i] + b.real[i];
    imaginary[i] = a.imaginary[i] + b.imaginary[i];
    real[count + i] = x * w.real() - y * w.imag();
    imaginary[count + i] = x * w.imag() + y * w.real();
  }
}

template <class Signals>
void conjugate(Signals& signals) {
  for (auto& part : signals.imaginary) part = -part;
}

}  // namespace

template <class T>
Fft<T>::Fft(int64_t length, int64_t lanes) : length_(length), lanes_(lanes), size_(length) {
  if (!small_factors(length)) {
    size_ = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length - 1)));
  }
  radices_ = small_factors(size_).value_or(radices_);
  roots_.reserve(size_);
  for (int64_t k = 0; k < size_; ++k) roots_.push_back(root_of_unity<T>(k, size_));
  if (size_ == length) return;

  chirp_.resize(size_);
  Signals filter = {std::vector<T>(size_), std::vector<T>(size_)};
  Signals spare = filter;
  for (int64_t k = 0, square = 0; k < length; square = (square + 2 * k + 1) % (2 * length), ++k) {
    chirp_[k] = root_of_unity<T>(square, 2 * length);
    for (const int64_t i : {k, (size_ - k) % size_}) {
      filter.real[i] = chirp_[k].real() / static_cast<T>(size_);
      filter.imaginary[i] = -chirp_[k].imag() / static_cast<T>(size_);
    }
  }
  run_passes(filter, spare, 1);
  chirp_spectrum_.reserve(size_);
  for (int64_t k = 0; k < size_; ++k) {
    chirp_spectrum_.emplace_back(filter.real[k], filter.imaginary[k]);
  }
}

template <class T>
typename Fft<T>::Signals Fft<T>::allocate() const {
  return {std::vector<T>(size_ * lanes_), std::vector<T>(size_ * lanes_)};
}

template <class T>
void Fft<T>::run(Signals& signals, Signals& spare) const {
  if (size_ == length_) return run_passes(signals, spare, lanes_);
  std::fill(signals.real.begin() + length_ * lanes_, signals.real.end(), T{0});
  std::fill(signals.imaginary.begin() + length_ * lanes_, signals.imaginary.end(), T{0});
  multiply(signals, chirp_);
  run_passes(signals, spare, lanes_);
  multiply(signals, chirp_spectrum_);
  conjugate(signals);  // Between two conjugations, the forward transform is the inverse.
  run_passes(signals, spare, lanes_);
  conjugate(signals);
  multiply(signals, chirp_);
}

template <class T>
void Fft<T>::multiply(Signals& signals, const std::vector<Complex>& factors) const {
  for (int64_t i = 0; i < size_; ++i) scale(run_at(signals, i * lanes_), factors[i], lanes_);
}

/// Uses Stockham's form, which needs no reordering: each pass turns `count` interleaved transforms
/// into `radix` times as many shorter ones.
template <class T>
void Fft<T>::run_passes(Signals& signals, Signals& spare, int64_t lanes) const {
  int64_t count = 1;
  for (const int64_t radix : radices_) {
    const int64_t width = count * lanes;
    const int64_t rest = size_ / count / radix;
    for (int64_t p = 0; p < rest; ++p) {
      const auto part = [&](int64_t j) { return run_at(signals, (p + j * rest) * width); };
      if (radix == 2) {
        const ComplexRun y = run_at(spare, 2 * p * width);
        butterfly(part(0), part(1), roots_[p * count], y.real, y.imaginary, width);
        continue;
      }
      for (int64_t k = 0; k < radix; ++k) {
        const ComplexRun y = run_at(spare, (p * radix + k) * width);
        std::copy_n(part(0).real, width, y.real);
        std::copy_n(part(0).imaginary, width, y.imaginary);
        for (int64_t j = 1; j < radix; ++j) {
          add_scaled(part(j), roots_[j * k % radix * rest * count], y.real, y.imaginary, width);
        }
        if (p * k > 0) scale(y, roots_[p * k * count], width);
      }
    }
    std::swap(signals, spare);
    count *= radix;
  }
}

template class Fft<float>;
template class Fft<double>;

}  // namespace onward::cpu
