// The discrete Fourier transform, of any length, in O(n log n).
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace onward::cpu {

/// An Fft transforms several signals at once, side by side, so that its inner loops are vector
/// loops.
template <class T>
class Fft {
 public:
  /// Sample i of signal k is at `i * lanes + k`.
  struct Signals {
    std::vector<T> real;
    std::vector<T> imaginary;
  };

  Fft(int64_t length, int64_t lanes);

  /// Returns zeros, with the room that `run` needs, which may be more than the signals take.
  Signals allocate() const;
  /// Computes the forward transform of the first `length` samples. Both arguments come from
  /// `allocate`.
  void run(Signals& signals, Signals& spare) const;

 private:
  using Complex = std::complex<T>;

  void run_passes(Signals& signals, Signals& spare, int64_t lanes) const;
  void multiply(Signals& signals, const std::vector<Complex>& factors) const;

  int64_t length_;
  int64_t lanes_;
  /// This is the length that the passes work on. It is a power of two, over twice `length_`, if
  /// that has a large prime factor. The transform is then a convolution with a chirp, as Bluestein
  /// showed.
  int64_t size_;
  std::vector<int64_t> radices_;
  std::vector<Complex> roots_;
  std::vector<Complex> chirp_;
  std::vector<Complex> chirp_spectrum_;
};

}  // namespace onward::cpu
