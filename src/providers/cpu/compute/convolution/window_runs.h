// A sliding window over a channels-last image of any rank, without padding the image.
#pragma once

#include <deque>

#include "base/system/thread_pool.h"
#include "providers/cpu/compute/convolution/window_axes.h"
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
    /// This counts the channels, or those of several pixels if the runs are widened.
    int64_t channels;
    const Taps* taps;
  };

  /// Says what the transpose of a convolution reads.
  struct Source {
    /// These count the elements of one pixel, and of one image.
    int64_t pixel_size;
    int64_t image_size;
    /// If each tap has numbers of its own, as in a patch, they lie this far apart.
    int64_t tap_stride = 0;
    /// Allows a run to take in its neighbours, which needs `tap_stride` to be the channels.
    bool widens = false;
  };

  WindowRuns(const ops::Window& window, int64_t batch, int64_t channels);
  /// Makes the runs of the convolution's transpose, whose output is the window's input.
  WindowRuns(const ops::Window& window, int64_t batch, int64_t channels, const Source& source);
  WindowRuns(const WindowRuns&) = delete;
  WindowRuns& operator=(const WindowRuns&) = delete;
  ~WindowRuns() = default;

  /// These count the elements from one pixel of a run to the next, and from one image to the next.
  int64_t pixel_stride() const { return pixel_stride_; }
  int64_t output_stride() const { return output_stride_; }
  int64_t input_size() const { return input_size_; }
  int64_t output_size() const { return output_size_; }
  int64_t channels() const { return channels_; }

  /// The runs passed to `body` have offsets within the whole batch.
  void for_each(Team& team, double cycles_per_tap, FunctionRef<void(const Run&)> body) const;

  /// Does the same for kernels that keep something from run to run. `range` is called for each
  /// task, and may pass a body to its argument, which goes through the task's runs in the output's
  /// order.
  using EachRun = FunctionRef<void(FunctionRef<void(const Run&)>)>;
  void for_each_range(Team& team, double cycles_per_tap,
                      FunctionRef<void(const EachRun&)> range) const;

  /// Serves plain kernels, by calling `body(input offset, output offset, weight offset)` for each
  /// tap of each window, at the first channel.
  template <class Body>
  void for_each_tap(Team& team, const Body& body) const {
    for_each(team, 2, [&](const Run& run) {
      for (size_t tap = 0; tap < run.taps->offsets.size(); ++tap) {
        for (int64_t i = 0; i < run.pixels; ++i) {
          body(run.input + i * pixel_stride_ + run.taps->offsets[tap],
               run.output + i * output_stride_, run.taps->weight_offsets[tap]);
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
            run.channels,
            output_stride_};
  }

 private:
  void cut(const std::vector<StretchedAxis>& axes, const Source& source);

  int64_t batch_;
  int64_t channels_;
  int64_t pixel_stride_ = 0;
  int64_t output_stride_ = 0;
  int64_t input_size_ = 0;
  int64_t output_size_ = 0;
  /// This counts the taps of all the elements of one image's output.
  double work_ = 0;
  std::deque<Taps> taps_;
  std::vector<Run> runs_;
};

}  // namespace onward::cpu
