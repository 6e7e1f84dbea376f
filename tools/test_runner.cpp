// onward-test-runner: runs directories in the layout of ONNX's backend tests. It needs no Python.

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <fstream>
#include <iostream>

#include "base/json.h"
#include "base/system/os.h"
#include "base/system/path.h"
#include "check/check.h"
#include "frontend/options.h"
#include "ort_api/plug_ins/libraries.h"
#include "providers/builtin.h"
#include "runtime/session.h"

namespace onward {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUsage = R"(Usage: onward-test-runner [OPTION]... FOLDER...

Runs each case in or below the folders, and reports it. A case is a folder with model.onnx and
test_data_set_N/{input,output}_N.pb, and perhaps a data.json that gives "rtol" and "atol".

  --provider NAME    A provider such as cuda, in order of preference; may be repeated.
  --library FILE     Register the provider in this plug-in.
  --shard I/N        Run only the I-th of N parts of the cases.
  --self-check       In place of folders, run the cases and benchmarks of `onward check`.
  --quick            With that, use tiny models, and time nothing.
  --optimization L   none, basic, extended or all (default: all).
  --match TEXT       Run only the cases whose names hold TEXT.
  --skip FILE        Skip the cases that FILE names, one at the start of each line.
  --quiet            Report only failures.
)";

struct Options {
  ProviderRegistry::Wanted providers;
  std::pair<size_t, size_t> shard = {1, 1};
  OptimizationLevel level = OptimizationLevel::kAll;
  std::string match;
  std::set<std::string> skipped;
  bool quiet = false;
  bool checks_itself = false;
  bool is_quick = false;
  std::vector<fs::path> folders;
};

/// The defaults are those of ONNX's own runner.
struct Tolerance {
  double relative = 1e-3;
  double absolute = 1e-7;
};

Tolerance tolerance_of(const fs::path& folder) {
  const Tolerance usual;
  std::ifstream file(folder / "data.json");
  if (!file.is_open()) return usual;
  const Json json =
      Json::parse_object(std::string(std::istreambuf_iterator<char>(file), {}), "data.json");
  const JsonField given(json, "data.json");
  return {given["rtol"].number_or(usual.relative, 0), given["atol"].number_or(usual.absolute, 0)};
}

std::vector<double> numbers_of(const Tensor& tensor) {
  if (info(tensor.dtype()).family != DTypeFamily::kComplex) return tensor.to_doubles();
  const DType part = tensor.dtype() == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
  return Tensor::borrow(part, {2 * tensor.size()}, tensor.bytes()).to_doubles();
}

void compare(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  require(actual.dtype() == expected.dtype() && actual.shape() == expected.shape(),
          "expected {} {}, got {} {}", expected.dtype(), expected.shape(), actual.dtype(),
          actual.shape());
  if (actual == expected) return;
  require(actual.dtype() != DType::kString, "the strings differ");
  // As ONNX's own runner does: the tolerance must allow for bfloat16's last digit.
  if (actual.dtype() == DType::kBFloat16) tolerance.relative = std::max(tolerance.relative, 0x1p-6);
  const std::vector<double> got = numbers_of(actual);
  const std::vector<double> wanted = numbers_of(expected);
  for (size_t i = 0; i < got.size(); ++i) {
    const double allowed = tolerance.absolute + tolerance.relative * std::abs(wanted[i]);
    require(got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i])) ||
                (std::isfinite(wanted[i]) && std::abs(got[i] - wanted[i]) <= allowed),
            "expected element {} to be {}, got {}", i, wanted[i], got[i]);
  }
}

void compare(const Datum& actual, const Datum& expected, Tolerance tolerance) {
  require(actual.kind_name() == expected.kind_name(), "expected {}, got {}", expected.kind_name(),
          actual.kind_name());
  if (actual.is_tensor()) compare(actual.tensor(), expected.tensor(), tolerance);
  if (!actual.is_sequence()) return;
  require(actual.sequence().size() == expected.sequence().size(), "expected {} items, got {}",
          expected.sequence().size(), actual.sequence().size());
  for (size_t i = 0; i < actual.sequence().size(); ++i) {
    compare(actual.sequence()[i], expected.sequence()[i], tolerance);
  }
}

void run_data_set(const Session& session, const fs::path& folder, Tolerance tolerance) {
  std::vector<Feed> feeds;
  for (const Port& port : session.inputs()) {
    const fs::path file = folder / text("input_{}.pb", feeds.size());
    if (!port.default_value && fs::exists(file)) {
      feeds.push_back({port.name, onnx::load_value(file, port.type)});
    }
  }
  const std::vector<Datum> results = session.run(feeds);
  for (size_t i = 0; i < results.size(); ++i) {
    const Port& port = session.outputs()[i];
    const Datum expected = onnx::load_value(folder / text("output_{}.pb", i), port.type);
    with_context([&] { compare(results[i], expected, tolerance); },
                 [&] { return text("output '{}'", port.name); });
  }
}

/// Returns whether providers other than the CPU's ran some nodes, and left it only shape
/// arithmetic.
bool ran_on_device(const Session& session) {
  const auto is_on_cpu = [](const Placement& each) { return each.provider == kCpuProviderName; };
  return !std::ranges::all_of(session.placements(), is_on_cpu) &&
         std::ranges::all_of(session.placements(), [&](const Placement& each) {
           return !is_on_cpu(each) || each.cause == Placement::Cause::kShapeArithmetic;
         });
}

/// Returns whether it ran on a device.
bool run_case(const fs::path& folder, const SessionConfig& config) {
  const Session session(frontend::Options().load_model(folder / "model.onnx"), config);
  int count = 0;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (!to_utf8(entry.path().filename()).starts_with("test_data_set_")) continue;
    run_data_set(session, entry.path(), tolerance_of(folder));
    ++count;
  }
  require(count > 0, "it has no test_data_set_N folder");
  return ran_on_device(session);
}

std::set<fs::path> find_cases(const Options& options) {
  std::set<fs::path> cases;
  for (const fs::path& folder : options.folders) {
    require(fs::is_directory(folder), "there is no folder '{}'", to_utf8(folder));
    for (const auto& entry : fs::recursive_directory_iterator(fs::canonical(folder))) {
      const fs::path parent = entry.path().parent_path();
      if (entry.path().filename() == "model.onnx" &&
          to_utf8(parent.filename()).find(options.match) != std::string::npos) {
        cases.insert(parent);
      }
    }
  }
  require(!cases.empty(), "no case was found; each is a folder with a model.onnx");
  return cases;
}

std::set<std::string> read_names(const fs::path& path) {
  std::ifstream file(path);
  require(file.is_open(), "cannot read '{}'", to_utf8(path));
  std::set<std::string> names;
  for (std::string line; std::getline(file, line);) {
    names.insert(line.substr(0, line.find_first_of(" \t\r")));
  }
  return names;
}

OptimizationLevel level_named(std::string_view name) {
  constexpr std::array<std::string_view, 4> kNames = {"none", "basic", "extended", "all"};
  const auto* it = std::ranges::find(kNames, name);
  require(it != kNames.end(), "expected none, basic, extended or all, got '{}'", name);
  return static_cast<OptimizationLevel>(it - kNames.begin());
}

std::pair<size_t, size_t> shard_named(std::string_view name) {
  std::pair<size_t, size_t> shard;
  const char* last = name.data() + name.size();
  const char* slash = std::from_chars(name.data(), last, shard.first).ptr;
  require(slash != last && *slash == '/' &&
              std::from_chars(slash + 1, last, shard.second).ptr == last && shard.first >= 1 &&
              shard.first <= shard.second,
          "expected a shard such as 1/4, got '{}'", name);
  return shard;
}

/// Expands a short name such as "cuda", as the `onward` command does. Any other stays as it is.
std::string full_provider_name(const std::string& given) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  for (const std::string& name : provider_registry().names()) {
    if (std::ranges::equal(name, given + "ExecutionProvider", {}, lower, lower)) return name;
  }
  return given;
}

Options parse(const Strings& arguments) {
  Options options;
  for (auto it = arguments.begin(); it != arguments.end(); ++it) {
    const std::string& flag = *it;
    const auto value = [&] {
      require(++it != arguments.end(), "{} needs a value", flag);
      return *it;
    };
    if (flag == "--provider") {
      options.providers.push_back({value(), {}});
    } else if (flag == "--library") {
      const std::string library = value();
      ort::register_provider_library(library, utf8_path(library));
    } else if (flag == "--shard") {
      options.shard = shard_named(value());
    } else if (flag == "--optimization") {
      options.level = level_named(value());
    } else if (flag == "--match") {
      options.match = value();
    } else if (flag == "--skip") {
      options.skipped.merge(read_names(utf8_path(value())));
    } else if (flag == "--self-check") {
      options.checks_itself = true;
    } else if (flag == "--quick") {
      options.is_quick = true;
    } else if (flag == "--quiet") {
      options.quiet = true;
    } else {
      require(!flag.starts_with("-"), "there is no option {}; see --help", flag);
      options.folders.push_back(utf8_path(flag));
    }
  }
  for (auto& provider : options.providers) provider.first = full_provider_name(provider.first);
  require(!options.folders.empty() || options.checks_itself, "name a folder of cases; see --help");
  return options;
}

void print(const check::Result& result) {
  std::cout << text("{} {}, {}: ", result.failure.empty() ? "PASS" : "FAIL", result.name,
                    result.dtype)
            << (result.failure.empty() ? text("error {:.1e}", result.error) : result.failure);
  if (result.milliseconds) {
    std::cout << text(", {:.3f} ms, and {:.3f} on the CPU", *result.milliseconds,
                      result.cpu_milliseconds.value());
  }
  for (const check::Piece& piece : result.work) {
    std::cout << text("\n  {:4} {} by {}", piece.nodes, piece.op, join(piece.by));
    if (!piece.refusal.empty()) std::cout << ": " << piece.refusal;
  }
  std::cout << "\n" << std::flush;
}

int check_itself(const Options& options) {
  int failed = 0;
  check::check_providers(provider_registry().create(options.providers),
                         {.benchmarks = !options.is_quick}, [&](const check::Result& result) {
                           failed += result.failure.empty() ? 0 : 1;
                           print(result);
                         });
  return failed == 0 ? 0 : 1;
}

int run_cases(const Options& options) {
  if (options.checks_itself) return check_itself(options);
  const SessionConfig config = {provider_registry().create(options.providers), options.level};
  int passed = 0;
  int failed = 0;
  int skipped = 0;
  int on_device = 0;
  size_t index = 0;
  for (const fs::path& folder : find_cases(options)) {
    if (index++ % options.shard.second + 1 != options.shard.first) continue;
    const std::string name = to_utf8(folder.filename());
    const bool skips = options.skipped.contains(name);
    try {
      const bool is_on_device = !skips && run_case(folder, config);
      on_device += is_on_device ? 1 : 0;
      ++(skips ? skipped : passed);
      if (!options.quiet)
        std::cout << (skips ? "SKIP " : "PASS ") << name
                  << (is_on_device ? " on the device\n" : "\n") << std::flush;
    } catch (const std::exception& error) {
      ++failed;
      std::cout << "FAIL " << name << ": " << error.what() << "\n" << std::flush;
    }
  }
  if (config.providers.size() > 1) std::cout << text("{} ran wholly on the device\n", on_device);
  std::cout << text("{} passed, {} failed, {} skipped\n", passed, failed, skipped);
  return failed == 0 ? 0 : 1;
}

}  // namespace
}  // namespace onward

int main(int argc, char** argv) {
  try {
    const onward::Strings arguments = onward::os::arguments(argc, argv);
    if (std::ranges::count(arguments, "--help") > 0) {
      std::cout << onward::kUsage;
      return 0;
    }
    return onward::run_cases(onward::parse(arguments));
  } catch (const std::exception& error) {
    std::cerr << "onward-test-runner: " << error.what() << "\n";
    return 2;
  }
}
