#include "providers/cpu/compute/convolution/window_runs.h"

#include <algorithm>

namespace onward::cpu {
namespace {

/// Long rows, such as those of audio, are cut so that threads can share them.
constexpr int64_t kMaxRunPixels = 512;

}  // namespace

std::vector<WindowRuns::Stretch> WindowRuns::stretches_of(const ops::WindowAxis<int64_t>& axis) {
  std::vector<Stretch> stretches;
  for (int64_t position = 0; position < axis.output; ++position) {
    const int64_t origin = position * axis.stride - axis.pad_begin;
    const auto taps_before = [&](int64_t limit) {
      return std::min(ceil_div(std::max<int64_t>(limit - origin, 0), axis.dilation), axis.kernel);
    };
    const int64_t first_tap = taps_before(0);
    const Stretch here = {position, 1, first_tap, taps_before(axis.input) - first_tap,
                          taps_before(axis.input + axis.pad_end)};
    Stretch* last = stretches.empty() ? nullptr : &stretches.back();
    if (last != nullptr && last->first_tap == here.first_tap && last->taps == here.taps &&
        last->padded_taps == here.padded_taps && last->count < kMaxRunPixels) {
      ++last->count;
    } else {
      stretches.push_back(here);
    }
  }
  return stretches;
}

WindowRuns::Taps WindowRuns::taps_of(const ops::Window& window,
                                     const std::vector<Stretch>& stretches) const {
  Taps taps{{0}, {0}, 1};
  for (size_t i = 0; i < window.size(); ++i) {
    Taps wider{{}, {}, taps.padded_count * stretches[i].padded_taps};
    for (size_t outer = 0; outer < taps.offsets.size(); ++outer) {
      for (int64_t tap = 0; tap < stretches[i].taps; ++tap) {
        wider.offsets.push_back(taps.offsets[outer] + tap * window[i].dilation * input_strides_[i]);
        wider.weight_offsets.push_back(taps.weight_offsets[outer] * window[i].kernel +
                                       (stretches[i].first_tap + tap) * channels_);
      }
    }
    taps = std::move(wider);
  }
  return taps;
}

WindowRuns::WindowRuns(const ops::Window& window, int64_t batch, int64_t channels)
    : batch_(batch), channels_(channels) {
  Shape input;
  Shape output;
  Shape counts;
  std::vector<std::vector<Stretch>> stretches;
  for (const auto& axis : window) {
    input.push_back(axis.input);
    output.push_back(axis.output);
    counts.push_back(std::ssize(stretches.emplace_back(stretches_of(axis))));
    kernel_size_ *= std::min(axis.kernel, axis.input);
  }
  input.push_back(channels);
  output.push_back(channels);
  input_strides_ = strides_of(input);
  const Ints output_strides = strides_of(output);
  const size_t last = window.size() - 1;
  pixel_stride_ = window[last].stride * channels;
  input_size_ = product(input);
  output_size_ = product(output);

  // Each combination of stretches is a box of the output with one set of taps.
  taps_.reserve(product(counts));
  Ints choice(window.size());
  do {
    std::vector<Stretch> box;
    Shape rows;
    for (size_t i = 0; i <= last; ++i)
      rows.push_back(box.emplace_back(stretches[i][choice[i]]).count);
    rows[last] = 1;
    const Taps& taps = taps_.emplace_back(taps_of(window, box));
    Ints row(window.size());
    do {
      Run run{0, 0, box[last].count, &taps};
      for (size_t i = 0; i <= last; ++i) {
        const auto& axis = window[i];
        const int64_t position = box[i].first + row[i];
        const int64_t tap =
            position * axis.stride - axis.pad_begin + box[i].first_tap * axis.dilation;
        run.input += taps.offsets.empty() ? 0 : tap * input_strides_[i];
        run.output += position * output_strides[i];
      }
      runs_.push_back(run);
    } while (next_index(row, rows));
  } while (next_index(choice, counts));
  std::ranges::sort(runs_, {}, &Run::output);
}

void WindowRuns::for_each(Team& team, double cycles_per_tap,
                          FunctionRef<void(const Run&)> body) const {
  const int64_t count = std::ssize(runs_);
  const double cycles = cycles_per_tap * static_cast<double>(kernel_size_) *
                        static_cast<double>(output_size_) / static_cast<double>(count);
  team.for_ranges(batch_ * count, cycles, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      Run run = runs_[i % count];
      run.input += i / count * input_size_;
      run.output += i / count * output_size_;
      body(run);
    }
  });
}

}  // namespace onward::cpu
