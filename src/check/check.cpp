#include "check/check.h"

#include <algorithm>

#include "check/sample.h"
#include "runtime/compare.h"

namespace onward::check {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::minutes kLastStart(7);
constexpr std::chrono::seconds kTimeForEach(1);
/// The later ones see what the first did to the variables, and memory that has been used.
constexpr int kRuns = 3;

/// The CPU computes 16-bit floats in float32 throughout, where a device rounds after each kernel.
double tolerance_of(DType dtype) {
  return dtype == DType::kFloat16 ? 2e-2 : dtype == DType::kBFloat16 ? 5e-2 : 1e-4;
}

class Runner {
 public:
  Runner(const Sample& sample, SessionConfig config)
      : feeds_(sample.feeds()), state_(sample.state()) {
    Model model = sample.model(config);
    session_.emplace(std::move(model), std::move(config));
  }

  std::vector<Datum> run(Profile* profile = nullptr) {
    return session_->run(feeds_, {.profile = profile, .random = RandomStream{1, 1}}, &state_);
  }

  double median_milliseconds() {
    std::vector<Clock::duration> times;
    for (const auto first = Clock::now();
         times.size() < kRuns || Clock::now() - first < kTimeForEach;) {
      const auto start = Clock::now();
      run();
      times.push_back(Clock::now() - start);
    }
    std::ranges::sort(times);
    return std::chrono::duration<double, std::milli>(times[times.size() / 2]).count();
  }

 private:
  std::vector<Feed> feeds_;
  State state_;
  std::optional<Session> session_;
};

std::vector<Piece> pieces_of(const Profile& profile) {
  std::vector<Piece> pieces;
  for (const Profile::Event& event : profile.events) {
    if (event.provider.empty()) continue;  // It is a copy between devices.
    Piece piece = {event.op, event.work.kernels, event.work.refusal};
    if (piece.by.empty()) piece.by = {event.provider};
    piece.by.erase(std::unique(piece.by.begin(), piece.by.end()), piece.by.end());
    const auto same = std::ranges::find_if(pieces, [&](const Piece& each) {
      return each.op == piece.op && each.by == piece.by && each.refusal == piece.refusal;
    });
    if (same != pieces.end()) {
      ++same->nodes;
    } else {
      pieces.push_back(std::move(piece));
    }
  }
  return pieces;
}

void check_case(const Case& each, const SessionConfig& config, bool is_timed, Result& result) {
  Sample sample(result.dtype, is_timed);
  each.build(sample);
  Runner reference(sample, {.providers = {config.providers.back()}});
  Runner candidate(sample, config);
  Profile profile;
  for (int run = 0; run < kRuns; ++run) {
    const std::vector<Datum> expected = reference.run();
    // A profile waits for each node, which would hide a race from the later runs.
    const std::vector<Datum> actual = candidate.run(run == 0 ? &profile : nullptr);
    if (run == 0) result.work = pieces_of(profile);
    for (size_t i = 0; i < expected.size(); ++i) {
      const Difference found = difference(expected[i], actual[i]);
      result.error = std::max(result.error, found.error);
      require(found.error <= tolerance_of(result.dtype), "output {} differs from the CPU's: {}", i,
              found.detail);
    }
  }
  if (is_timed) {
    result.milliseconds = candidate.median_milliseconds();
    result.cpu_milliseconds = reference.median_milliseconds();
  }
  for (const Profile::Event& event : profile.events) {
    require(!event.work.is_unexpected, "a library should have done a {}, but {}", event.op,
            event.work.refusal);
  }
}

}  // namespace

void check_providers(const Providers& providers, Options options,
                     FunctionRef<void(const Result&)> report) {
  const auto start = Clock::now();
  SessionConfig config = {.providers = providers, .strict_providers = options.strict};
  config.logger.least = Severity::kError;  // The results say all that a warning would.
  for (const bool is_model : {false, true}) {
    for (const Case& each : is_model ? model_cases() : operator_cases()) {
      const bool is_timed = is_model && options.benchmarks;
      const std::string name = is_model && !is_timed
                                   ? text("tiny {}", each.name.substr(0, each.name.find(',')))
                                   : std::string(each.name);
      for (const DType dtype : each.dtypes) {
        Result result = {name, dtype};
        try {
          require(Clock::now() - start < kLastStart, "the time ran out before it started");
          check_case(each, config, is_timed, result);
        } catch (const Error& error) {
          result.failure = error.what();
        }
        report(result);
      }
    }
  }
}

}  // namespace onward::check
