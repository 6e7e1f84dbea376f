#include "frontend/config_entries.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

#include "base/system/path.h"
#include "frontend/options.h"

namespace onward::frontend {
namespace {

#ifdef __aarch64__
constexpr bool kIsArm = true;
#else
constexpr bool kIsArm = false;
#endif

bool is_on(std::string_view value) { return value == "1"; }

bool is_ort_format(std::string_view value) {
  return std::ranges::equal(value, std::string_view("ORT"), {},
                            [](unsigned char letter) { return std::toupper(letter); });
}

struct HonouredEntry {
  std::string_view key;
  void (*apply)(Options& options, std::string_view value);
};

constexpr auto kHonoured = std::to_array<HonouredEntry>({
    {"session.model_external_initializers_file_folder_path",
     [](Options& options, std::string_view value) {
       require(value.find('\0') == std::string_view::npos,
               "the folder of the external data holds a null character");
       if (!value.empty()) options.load.data_folder = utf8_path(value);
     }},
    {"session.optimized_model_external_initializers_file_name",
     [](Options& options, std::string_view value) {
       options.save.external_data = true;
       options.save.data_name = value;
     }},
    {"session.optimized_model_external_initializers_min_size_in_bytes",
     [](Options& options, std::string_view value) {
       const char* end = value.data() + value.size();
       const auto read = std::from_chars(value.data(), end, options.save.least_external_bytes);
       require(read.ec == std::errc() && read.ptr == end, "expected a number of bytes, got '{}'",
               value);
     }},
    {"session.disable_cpu_ep_fallback",
     [](Options& options, std::string_view value) {
       if (is_on(value)) options.session.strict_providers = true;
     }},
    {"mlas.enable_gemm_fastmath_arm64_bfloat16",
     [](Options& options, std::string_view value) {
       if (kIsArm && is_on(value)) options.session.precision = Precision::kBFloat16;
     }},
    {"session.set_denormal_as_zero",
     [](Options& options, std::string_view value) {
       options.session.flushes_subnormals = is_on(value);
     }},
    {"optimization.enable_gelu_approximation",
     [](Options& options, std::string_view value) {
       options.session.approximates_gelu = is_on(value);
     }},
    {"session.qdq_matmulnbits_accuracy_level",
     [](Options& options, std::string_view value) {
       require(value.size() == 1 && value[0] >= '0' && value[0] <= '4',
               "expected a level from 0 to 4, got '{}'", value);
       options.session.weight_accuracy_level = value[0] - '0';
     }},
});

struct RefusedEntry {
  std::string_view key;
  bool (*is_refused)(std::string_view value);
  std::string_view reason;
};

constexpr auto kRefused = std::to_array<RefusedEntry>({
    {"session.load_model_format", is_ort_format, "Onward reads .onnx files alone"},
    {"session.save_model_format", is_ort_format, "Onward writes .onnx files alone"},
    {"ep.context_enable", is_on, "Onward writes no precompiled context models"},
});

/// Returns whether the entry is for one of the providers. A provider's own options come first.
bool pass_to_provider(Options& options, const std::string& key, const std::string& value) {
  for (auto& [name, own] : options.providers) {
    const std::string prefix = provider_entry_prefix(name);
    if (!key.starts_with(prefix)) continue;
    own.emplace(key.substr(prefix.size()), value);
    return true;
  }
  return false;
}

}  // namespace

std::string provider_entry_prefix(std::string_view provider) {
  std::string prefix = text("ep.{}.", provider);
  std::ranges::transform(prefix, prefix.begin(), [](unsigned char c) { return std::tolower(c); });
  return prefix;
}

void check_config_entry(const std::string& key, const std::string& value) {
  for (const RefusedEntry& entry : kRefused) {
    if (entry.key != key || !entry.is_refused(value)) continue;
    fail(ErrorCode::kNotImplemented, "the config entry '{}' cannot be '{}': {}; leave it out", key,
         value, entry.reason);
  }
}

void apply_config_entries(Options& options) {
  for (const auto& [key, value] : options.config_entries) {
    const auto* const entry = std::ranges::find(kHonoured, key, &HonouredEntry::key);
    if (entry != kHonoured.end()) {
      entry->apply(options, value);
    } else if (!pass_to_provider(options, key, value)) {
      options.session.logger.write(Severity::kInfo,
                                   "the config entry '{}' changes nothing in Onward", key);
    }
  }
}

}  // namespace onward::frontend
