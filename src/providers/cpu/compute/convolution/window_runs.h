// A sliding window over a channels-last image of any rank, without padding the image.
#pragma once

#include "base/system/thread_pool.h"
#include "ops/geometry.h"
#include "providers/cpu/simd/images.h"

namespace onward::cpu {

/// Cuts each row of the output into runs of pixels whose windows have the same taps inside the
/// image: one long run in the middle, and short ones at the borders.
class WindowRuns {
 public:
  struct Taps {
    /// The offsets count elements, from the window's first tap inside the image.
    Ints offsets;
    /// Holds each tap's position in the kernel, times the channels.
    Ints weight_offsets;
    /// This many taps lie in the image or its padding.
    int64_t padded_count;
  };

  struct Run {
    int64_t input;  ///< The offsets count elements within one image.
    int64_t output;
    int64_t pixels;
    const Taps* taps;
  };

  WindowRuns(const ops::Window& window, int64_t batch, int64_t channels);
  WindowRuns(const WindowRuns&) = delete;
  WindowRuns& operator=(const WindowRuns&) = delete;
  ~WindowRuns() = default;

  /// These count the elements from one pixel's window to the next one's, and from one image to the
  /// next.
  int64_t pixel_stride() const { return pixel_stride_; }
  int64_t input_size() const { return input_size_; }
  int64_t output_size() const { return output_size_; }
  int64_t channels() const { return channels_; }

  /// The runs passed to `body` have offsets within the whole batch.
  void for_each(Team& team, double cycles_per_tap, FunctionRef<void(const Run&)> body) const;

  /// Serves plain kernels, by calling `body(input offset, output offset, weight offset)` for each
  /// tap of each window, at the first channel.
  template <class Body>
  void for_each_tap(Team& team, const Body& body) const {
    for_each(team, 2, [&](const Run& run) {
      for (size_t tap = 0; tap < run.taps->offsets.size(); ++tap) {
        for (int64_t i = 0; i < run.pixels; ++i) {
          body(run.input + i * pixel_stride_ + run.taps->offsets[tap], run.output + i * channels_,
               run.taps->weight_offsets[tap]);
        }
      }
    });
  }

  template <class T>
  simd::WindowRun bind(const Run& run, const T* input, T* output) const {
    return {input + run.input,
            pixel_stride_,
            run.taps->offsets.data(),
            std::ssize(run.taps->offsets),
            output + run.output,
            run.pixels,
            channels_};
  }

 private:
  /// A Stretch is a run of neighbouring positions on one axis whose windows keep the same taps.
  struct Stretch {
    int64_t first;
    int64_t count;
    int64_t first_tap;
    int64_t taps;
    int64_t padded_taps;
  };

  static std::vector<Stretch> stretches_of(const ops::WindowAxis<int64_t>& axis);
  Taps taps_of(const ops::Window& window, const std::vector<Stretch>& stretches) const;

  int64_t batch_;
  int64_t channels_;
  int64_t pixel_stride_;
  int64_t input_size_;
  int64_t output_size_;
  int64_t kernel_size_ = 1;
  Ints input_strides_;
  std::vector<Taps> taps_;
  std::vector<Run> runs_;
};

}  // namespace onward::cpu
