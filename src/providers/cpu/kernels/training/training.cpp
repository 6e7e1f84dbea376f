// What a training step does after its gradients: checks, norms and updates.

#include "ops/training/training.h"

#include <array>
#include <numeric>

#include "providers/cpu/kernels/table.h"
#include "providers/cpu/simd/training.h"

namespace onward::cpu {
namespace {

Launch requirement(Setup& s) {
  return [&node = s.node](const Call& call) {
    *call.out<bool>() = true;
    if (*call.in<bool>(0)) return;
    std::string message = node.string("message");
    message.replace(message.find("{}"), 2, std::to_string(*call.in<int64_t>(1)));
    throw Error(ErrorCode::kInvalidArgument, message);
  };
}

bool sums_all_squares(const Node& node) {
  return float32_only(node) && node.input(1) == nullptr && !node.flag("noop_with_empty_axes");
}

Launch sum_of_squares(Setup& s, const Simd& simd) {
  constexpr int64_t kPiece = 2048;
  const int64_t pieces = ceil_div(s.size(), kPiece);
  return
      [=, &simd, count = s.size(), scratch = s.reserve(pieces * sizeof(float))](const Call& call) {
        auto* sums = call.scratch<float>(scratch);
        call.team().for_ranges(pieces, 0.25 * kPiece, [&](int64_t i, int64_t end) {
          for (; i < end; ++i) {
            sums[i] = simd.training.sum_of_squares(call.in<float>(0) + i * kPiece,
                                                   std::min(kPiece, count - i * kPiece));
          }
        });
        *call.out<float>() = static_cast<float>(std::accumulate(sums, sums + pieces, 0.0));
      };
}

Launch adam_update(Setup& s, const Simd& simd) {
  static constexpr std::array<size_t, 3> kUpdated = {0, 2, 3};
  for (size_t i = 0; i < kUpdated.size(); ++i) s.allow_in_place(kUpdated[i], i);
  s.allow_in_place(1);
  return [&simd, count = s.size()](const Call& call) {
    if (!*call.in<bool>(6)) {
      for (size_t i = 0; i < kUpdated.size(); ++i) {
        copy_elements(DType::kFloat32, call.in(kUpdated[i]), call.out(i), count);
      }
      return;
    }
    using enum ops::AdamSetting;
    const auto* settings = call.in<float>(4);
    const simd::AdamStep step = {
        call.in<float>(0),       call.in<float>(1),  call.in<float>(2),    call.in<float>(3),
        call.out<float>(0),      call.out<float>(1), call.out<float>(2),   *call.in<float>(5),
        settings[kCoupledDecay], settings[kAlpha],   settings[kAlphaRest], settings[kBeta],
        settings[kBetaRest],     settings[kKept],    settings[kStep],      settings[kRootFactor],
        settings[kEpsilon]};
    call.team().for_ranges(count, 2,
                           [&](int64_t i, int64_t end) { simd.training.adam(step, i, end); });
  };
}

}  // namespace

void add_training(KernelTable& table) {
  table.add(ops::kRequire, any_type, requirement);
  table.add("ReduceSumSquare", sums_all_squares, sum_of_squares);
  table.add(ops::kAdamUpdate, float32_only, adam_update);
}

}  // namespace onward::cpu
