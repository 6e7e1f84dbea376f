#include "training/checkpoint.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"
#include "base/json.h"
#include "base/system/path.h"

namespace onward::training {
namespace {

constexpr const char* kRun = "run";
constexpr const char* kFormat = "onward.checkpoint";
constexpr std::array kTypes = {DType::kFloat64, DType::kInt64, DType::kFloat32};

/// Computes the checksum that zlib does, eight bytes at a time.
uint32_t crc32(std::string_view bytes) {
  static const auto tables = [] {
    std::array<std::array<uint32_t, 256>, 8> all{};
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t crc = byte;
      for (auto& table : all) {
        for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? 0xEDB88320 : 0);
        table[byte] = crc;
      }
    }
    return all;
  }();
  uint32_t crc = UINT32_MAX;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), 8);
    word ^= std::exchange(crc, 0);
    for (size_t i = 0; i < 8; ++i) crc ^= tables[7 - i][word >> 8 * i & 0xFF];
  }
  for (const char byte : bytes) crc = crc >> 8 ^ tables[0][(crc ^ byte) & 0xFF];
  return ~crc;
}

std::string checksum_key(const std::string& name) { return "crc32/" + name; }
std::string checksum_of(const Tensor& tensor) { return text("{:08x}", crc32(tensor.chars())); }

int64_t checked_version(const Json& metadata) {
  require(metadata["format"] == kFormat,
          "it is a safetensors file, but no checkpoint of Onward's; pass its tensors to "
          "load_state_dict");
  for (int64_t version = 1; version <= kCheckpointVersion; ++version) {
    if (metadata["version"] == std::to_string(version)) return version;
  }
  fail(ErrorCode::kInvalidArgument,
       "it has the format version {}, and this Onward reads up to {}; use a newer one",
       metadata["version"].dump(), kCheckpointVersion);
}

}  // namespace

void write_checkpoint(const Tensors& tensors, const std::filesystem::path& path,
                      const std::string& run) {
  Json metadata =
      Json::Object{{"format", kFormat}, {"version", std::to_string(kCheckpointVersion)}};
  if (!run.empty()) metadata.set(kRun, run);
  for (const auto& [name, tensor] : tensors) metadata.set(checksum_key(name), checksum_of(tensor));
  write_safetensors(tensors, std::move(metadata), path);
}

Tensors read_checkpoint(const std::filesystem::path& path) {
  const SafetensorsFile file(path);
  checked_version(file.metadata());
  Tensors tensors;
  for (const std::string& name : file.names()) {
    const auto read = [&] {
      Tensor tensor = file.tensor(name);
      require(std::ranges::count(kTypes, tensor.dtype()) > 0,
              "its type is not one that a checkpoint has");
      require(file.metadata()[checksum_key(name)] == checksum_of(tensor),
              "its contents do not match their checksum");
      tensor.release_pages();
      return tensor;
    };
    tensors[name] = with_context(read, [&] { return text("the tensor '{}' is damaged", name); });
  }
  return tensors;
}

CheckpointHeader read_checkpoint_header(const std::filesystem::path& path) {
  const Json metadata = SafetensorsFile(path).metadata();
  const int64_t version = checked_version(metadata);
  if (!metadata.contains(kRun)) return {version};
  require(metadata[kRun].is_string(), "its header is damaged");
  return {version, metadata[kRun].string()};
}

std::string cannot_load(const std::filesystem::path& path) {
  return text("cannot load the checkpoint '{}'", to_utf8(path));
}

}  // namespace onward::training
