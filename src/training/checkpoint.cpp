#include "training/checkpoint.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/json.h"
#include "base/memory/file.h"
#include "base/memory/safetensors.h"
#include "base/system/path.h"

namespace onward::training {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr const char* kMetadata = SafetensorsFile::kMetadata;
constexpr const char* kRun = "run";
constexpr const char* kFormat = "onward.checkpoint";
/// The wider types come first in a file, so that each tensor is aligned.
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

std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()};
}

std::string checksum_key(const std::string& name) { return "crc32/" + name; }
std::string checksum_of(const Tensor& tensor) { return text("{:08x}", crc32(bytes_of(tensor))); }

void check_version(const Json& metadata) {
  require(metadata["format"] == kFormat,
          "it is a safetensors file, but no checkpoint of Onward's; pass its tensors to "
          "load_state_dict");
  const Json& version = metadata["version"];
  require(version == std::to_string(kCheckpointVersion),
          "it has the format version {}, and this Onward reads up to {}; use a newer one",
          version.dump(), kCheckpointVersion);
}

}  // namespace

void write_checkpoint(const Tensors& tensors, const std::filesystem::path& path,
                      const std::string& run) {
  Json header;
  Json metadata =
      Json::Object{{"format", kFormat}, {"version", std::to_string(kCheckpointVersion)}};
  if (!run.empty()) metadata.set(kRun, run);
  std::vector<std::string_view> contents;
  size_t offset = 0;
  for (const DType dtype : kTypes) {
    for (const auto& [name, tensor] : tensors) {
      if (tensor.dtype() != dtype) continue;
      require(name != kMetadata, "safetensors keeps the name '{}' for itself; rename that weight",
              name);
      if (!Json::can_hold(name)) {
        fail(ErrorCode::kInvalidGraph,
             "a weight's name is not UTF-8, which a checkpoint needs; rename it");
      }
      header.set(name,
                 Json::Object{{"dtype", SafetensorsFile::label_of(dtype)},
                              {"shape", tensor.shape()},
                              {"data_offsets", Json::List{offset, offset + tensor.byte_size()}}});
      metadata.set(checksum_key(name), checksum_of(tensor));
      offset += contents.emplace_back(bytes_of(tensor)).size();
    }
  }
  header.set(kMetadata, std::move(metadata));
  std::string json = header.dump();
  json.resize(round_up(std::ssize(json), 8), ' ');
  const uint64_t length = json.size();
  AtomicFile file(path);
  file.write({reinterpret_cast<const char*>(&length), sizeof length});
  file.write(json);
  for (const std::string_view bytes : contents) file.write(bytes);
  file.commit();
}

Tensors read_checkpoint(const std::filesystem::path& path) {
  const SafetensorsFile file(path);
  check_version(file.metadata());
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

std::string read_run_record(const std::filesystem::path& path) {
  const Json metadata = SafetensorsFile(path).metadata();
  check_version(metadata);
  if (!metadata.contains(kRun)) return {};
  require(metadata[kRun].is_string(), "its header is damaged");
  return metadata[kRun].string();
}

std::string cannot_load(const std::filesystem::path& path) {
  return text("cannot load the checkpoint '{}'", to_utf8(path));
}

}  // namespace onward::training
