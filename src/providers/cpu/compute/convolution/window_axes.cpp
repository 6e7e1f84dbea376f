#include "providers/cpu/compute/convolution/window_axes.h"

#include <algorithm>
#include <numeric>

namespace onward::cpu {
namespace {

/// Adds one position to an axis, in the last stretch if it continues that.
void add_position(StretchedAxis& axis, const StretchedAxis::Stretch& here, int64_t longest) {
  StretchedAxis::Stretch* last = axis.stretches.empty() ? nullptr : &axis.stretches.back();
  if (last != nullptr && last->first_tap == here.first_tap && last->taps == here.taps &&
      last->padded_taps == here.padded_taps && last->count < longest &&
      here.output - last->output == last->count * axis.output_step) {
    ++last->count;
  } else {
    axis.stretches.push_back(here);
  }
}

void widen_stretches(std::vector<StretchedAxis::Stretch>& stretches) {
  std::ranges::sort(stretches, {}, &StretchedAxis::Stretch::output);
  std::vector<StretchedAxis::Stretch> wide;
  for (const StretchedAxis::Stretch& next : stretches) {
    StretchedAxis::Stretch* last = wide.empty() ? nullptr : &wide.back();
    if (last != nullptr && next.output == last->output + last->width &&
        next.first_tap == last->first_tap + last->width && next.count == last->count &&
        next.input == last->input && next.taps == last->taps) {
      ++last->width;
    } else {
      wide.push_back(next);
    }
  }
  stretches = std::move(wide);
}

}  // namespace

StretchedAxis StretchedAxis::sliding(const ops::WindowAxis<int64_t>& axis, int64_t longest) {
  // A step longer than the image is never taken, and in elements it could overflow.
  StretchedAxis result = {axis.input,
                          axis.output,
                          axis.kernel,
                          1,
                          std::min(axis.stride, axis.input),
                          1,
                          std::min(axis.dilation, axis.input)};
  for (int64_t position = 0; position < axis.output; ++position) {
    const int64_t origin = position * axis.stride - axis.pad_begin;
    const auto taps_before = [&](int64_t limit) {
      return std::min(ceil_div(std::max<int64_t>(limit - origin, 0), axis.dilation), axis.kernel);
    };
    const int64_t first_tap = taps_before(0);
    const int64_t taps = taps_before(axis.input) - first_tap;
    add_position(result,
                 {position, 1, taps > 0 ? origin + first_tap * axis.dilation : 0, first_tap, taps,
                  taps_before(axis.input + axis.pad_end)},
                 longest);
  }
  return result;
}

StretchedAxis StretchedAxis::spreading(const ops::WindowAxis<int64_t>& axis, int64_t longest,
                                       bool widens) {
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  const int64_t tap_step = axis.stride / common;
  const int64_t retreat = axis.dilation / common;
  const int64_t phases = std::min(axis.stride, axis.input);
  StretchedAxis result = {axis.output,
                          axis.input,
                          axis.kernel,
                          phases,
                          1,
                          std::min(tap_step, axis.kernel),
                          -std::min(retreat, axis.output)};
  // Each phase has one lowest tap that lands on it, or none.
  Ints lowest_taps(phases, axis.kernel);
  for (int64_t tap = 0; tap < std::min(tap_step, axis.kernel); ++tap) {
    const int64_t rest = (tap * axis.dilation - axis.pad_begin) % axis.stride;
    if (const int64_t phase = rest < 0 ? rest + axis.stride : rest; phase < phases)
      lowest_taps[phase] = tap;
  }
  for (int64_t phase = 0; phase < phases; ++phase) {
    const int64_t lowest = lowest_taps[phase];
    for (int64_t position = phase; position < axis.input; position += phases) {
      Stretch here = {position, 1, 0, 0, 0, 0};
      const int64_t distance =
          lowest < axis.kernel ? position + axis.pad_begin - lowest * axis.dilation : -1;
      if (const int64_t source = distance / axis.stride; distance >= 0) {
        const int64_t first = ceil_div(std::max<int64_t>(source - axis.output + 1, 0), retreat);
        const int64_t end =
            std::min(source / retreat + 1, ceil_div(axis.kernel - lowest, tap_step));
        if (first < end)
          here = {position, 1, source - first * retreat, lowest + first * tap_step, end - first, 0};
      }
      add_position(result, here, longest);
    }
  }
  if (widens) widen_stretches(result.stretches);
  return result;
}

void for_each_box(const std::vector<StretchedAxis>& axes,
                  FunctionRef<void(const std::vector<StretchedAxis::Stretch>&)> body) {
  Shape counts;
  for (const StretchedAxis& axis : axes) counts.push_back(std::ssize(axis.stretches));
  if (std::ranges::count(counts, 0) > 0) return;
  Ints choice(axes.size());
  std::vector<StretchedAxis::Stretch> box(axes.size());
  do {
    for (size_t i = 0; i < axes.size(); ++i) box[i] = axes[i].stretches[choice[i]];
    body(box);
  } while (next_index(choice, counts));
}

}  // namespace onward::cpu
