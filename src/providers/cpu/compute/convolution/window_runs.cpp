#include "providers/cpu/compute/convolution/window_runs.h"

#include <algorithm>

namespace onward::cpu {
namespace {

using Box = std::vector<StretchedAxis::Stretch>;

/// Long rows, such as those of audio, are cut so that threads can share them.
int64_t longest_run(int64_t channels) {
  return std::clamp<int64_t>((32 << 10) / std::max<int64_t>(channels, 1), 8, 512);
}

WindowRuns::Taps taps_in_box(const std::vector<StretchedAxis>& axes, const Box& box,
                             const Ints& input_strides, int64_t channels, int64_t tap_stride) {
  WindowRuns::Taps taps{{0}, {0}, 1};
  for (size_t i = 0; i < axes.size(); ++i) {
    WindowRuns::Taps wider{{}, {}, taps.padded_count * box[i].padded_taps};
    for (size_t outer = 0; outer < taps.offsets.size(); ++outer) {
      for (int64_t tap = 0; tap < box[i].taps; ++tap) {
        wider.offsets.push_back(taps.offsets[outer] +
                                tap * axes[i].tap_input_step * input_strides[i]);
        wider.weight_offsets.push_back(taps.weight_offsets[outer] * axes[i].kernel +
                                       box[i].first_tap + tap * axes[i].tap_step);
      }
    }
    taps = std::move(wider);
  }
  for (size_t i = 0; i < taps.offsets.size(); ++i) {
    taps.offsets[i] += taps.weight_offsets[i] * tap_stride;
    taps.weight_offsets[i] *= channels;
  }
  return taps;
}

}  // namespace

WindowRuns::WindowRuns(const ops::Window& window, int64_t batch, int64_t channels)
    : batch_(batch), channels_(channels) {
  std::vector<StretchedAxis> axes;
  Source source = {channels, channels};
  for (const auto& axis : window) {
    axes.push_back(StretchedAxis::sliding(axis, longest_run(channels)));
    source.image_size *= axis.input;
  }
  cut(axes, source);
}

WindowRuns::WindowRuns(const ops::Window& window, int64_t batch, int64_t channels,
                       const Source& source)
    : batch_(batch), channels_(channels) {
  std::vector<StretchedAxis> axes;
  for (const auto& axis : window) {
    const bool widens = source.widens && &axis == &window.back();
    axes.push_back(StretchedAxis::spreading(
        axis, longest_run(channels * std::min(axis.stride, axis.input)), widens));
  }
  cut(axes, source);
}

void WindowRuns::cut(const std::vector<StretchedAxis>& axes, const Source& source) {
  Shape input;
  Shape output;
  for (const StretchedAxis& axis : axes) {
    input.push_back(axis.input);
    output.push_back(axis.output);
  }
  input.push_back(source.pixel_size);
  output.push_back(channels_);
  const Ints input_strides = strides_of(input);
  const Ints output_strides = strides_of(output);
  pixel_stride_ = axes.back().input_step * source.pixel_size;
  output_stride_ = axes.back().output_step * channels_;
  input_size_ = source.image_size;
  output_size_ = product(output);

  for_each_box(axes, [&](const Box& box) {
    const Taps& taps =
        taps_.emplace_back(taps_in_box(axes, box, input_strides, channels_, source.tap_stride));
    Shape rows;
    for (const auto& stretch : box) rows.push_back(stretch.count);
    const int64_t pixels = std::exchange(rows.back(), 1);
    Ints row(axes.size());
    do {
      Run run{0, 0, pixels, box.back().width * channels_, &taps};
      for (size_t i = 0; i < axes.size(); ++i) {
        run.input += taps.offsets.empty()
                         ? 0
                         : (box[i].input + row[i] * axes[i].input_step) * input_strides[i];
        run.output += (box[i].output + row[i] * axes[i].output_step) * output_strides[i];
      }
      runs_.push_back(run);
      work_ +=
          static_cast<double>(pixels * run.channels) * static_cast<double>(taps.offsets.size() + 1);
    } while (next_index(row, rows));
  });
  std::ranges::sort(runs_, {}, &Run::output);
}

void WindowRuns::for_each(Team& team, double cycles_per_tap,
                          FunctionRef<void(const Run&)> body) const {
  for_each_range(team, cycles_per_tap, [&](const EachRun& each) { each(body); });
}

void WindowRuns::for_each_range(Team& team, double cycles_per_tap,
                                FunctionRef<void(const EachRun&)> range) const {
  const int64_t count = std::ssize(runs_);
  team.for_ranges(batch_ * count, 30 + cycles_per_tap * work_ / static_cast<double>(count),
                  [&](int64_t begin, int64_t end) {
                    range([&](FunctionRef<void(const Run&)> body) {
                      for (int64_t image = begin / count, i = begin; i < end; ++image) {
                        for (; i < std::min(end, (image + 1) * count); ++i) {
                          Run run = runs_[i - image * count];
                          run.input += image * input_size_;
                          run.output += image * output_size_;
                          body(run);
                        }
                      }
                    });
                  });
}

}  // namespace onward::cpu
