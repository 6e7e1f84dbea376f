#include "training/checkpoint.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/json.h"
#include "base/memory/file.h"
#include "base/system/path.h"

namespace onward::training {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr const char* kMetadata = "__metadata__";
constexpr const char* kRun = "run";
constexpr const char* kFormat = "onward.checkpoint";
constexpr std::array<std::pair<DType, std::string_view>, 3> kTypes = {
    {{DType::kFloat64, "F64"}, {DType::kInt64, "I64"}, {DType::kFloat32, "F32"}}};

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

Json parse_header(std::string_view file, size_t& data_start) {
  uint64_t length = 0;
  if (file.size() > sizeof length) std::memcpy(&length, file.data(), sizeof length);
  require(length > 0 && file[sizeof length] == '{', "it is not a safetensors file");
  require(length <= file.size() - sizeof length, "it is cut short, within its header");
  data_start = sizeof length + length;
  return with_context([&] { return Json::parse_object(file.substr(sizeof length, length), "it"); },
                      [] { return "its header is damaged"; });
}

void check_version(const Json& metadata) {
  require(metadata["format"] == kFormat,
          "it is a safetensors file, but no checkpoint of Onward's; pass its tensors to "
          "load_state_dict");
  const Json& version = metadata["version"];
  require(version == std::to_string(kCheckpointVersion),
          "it has the format version {}, and this Onward reads up to {}; use a newer one",
          version.dump(), kCheckpointVersion);
}

Ints read_sizes(const Json& list) {
  const auto is_size = [](const Json& item) { return item.is_integer() && item.integer() >= 0; };
  require(list.is_list() && std::ranges::all_of(list.items(), is_size),
          "its description is damaged");
  Ints sizes;
  for (const Json& item : list.items()) sizes.push_back(item.integer());
  return sizes;
}

Tensor read_tensor(const Json& entry, const std::shared_ptr<Buffer>& file, size_t data_start) {
  const Shape shape = read_sizes(entry["shape"]);
  const Ints offsets = read_sizes(entry["data_offsets"]);
  require(offsets.size() == 2, "its description is damaged");
  const auto* type =
      std::ranges::find_if(kTypes, [&](const auto& each) { return entry["dtype"] == each.second; });
  require(type != kTypes.end(), "its type is not one that a checkpoint has");
  const size_t begin = offsets[0];
  const size_t end = offsets[1];
  require(begin <= end && end - begin == element_count(shape) * size_of(type->first),
          "its shape {} does not suit its length", shape);
  require(end <= file->size() - data_start, "the file is cut short");
  return {type->first, shape, file, data_start + begin};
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
  // The wider types come first, so that each tensor is aligned.
  for (const auto& [dtype, label] : kTypes) {
    for (const auto& [name, tensor] : tensors) {
      if (tensor.dtype() != dtype) continue;
      require(name != kMetadata, "safetensors keeps the name '{}' for itself; rename that weight",
              name);
      if (!Json::can_hold(name)) {
        fail(ErrorCode::kInvalidGraph,
             "a weight's name is not UTF-8, which a checkpoint needs; rename it");
      }
      header.set(name,
                 Json::Object{{"dtype", label},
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
  const auto file = map_file(path);
  size_t data_start = 0;
  Json header = parse_header({static_cast<const char*>(file->handle()), file->size()}, data_start);
  const Json metadata = header[kMetadata];
  check_version(metadata);
  header.erase(kMetadata);
  Tensors tensors;
  for (const auto& item : header.members()) {
    const auto read = [&] {
      Tensor tensor = read_tensor(item.second, file, data_start);
      require(metadata[checksum_key(item.first)] == checksum_of(tensor),
              "its contents do not match their checksum");
      tensor.release_pages();
      return tensor;
    };
    tensors[item.first] =
        with_context(read, [&] { return text("the tensor '{}' is damaged", item.first); });
  }
  return tensors;
}

std::string read_run_record(const std::filesystem::path& path) {
  const auto file = map_file(path);
  size_t data_start = 0;
  const Json metadata =
      parse_header({static_cast<const char*>(file->handle()), file->size()}, data_start)[kMetadata];
  check_version(metadata);
  if (!metadata.contains(kRun)) return {};
  require(metadata[kRun].is_string(), "its header is damaged");
  return metadata[kRun].string();
}

std::string cannot_load(const std::filesystem::path& path) {
  return text("cannot load the checkpoint '{}'", to_utf8(path));
}

}  // namespace onward::training
