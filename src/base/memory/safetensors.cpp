#include "base/memory/safetensors.h"

#include <array>
#include <bit>
#include <cstring>

#include "base/memory/file.h"

namespace onward {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr const char* kMetadata = "__metadata__";

using Label = std::pair<DType, std::string_view>;
/// The wider types come first in a file, so that each tensor is aligned.
constexpr std::array<Label, 6> kLabels = {{{DType::kFloat64, "F64"},
                                           {DType::kInt64, "I64"},
                                           {DType::kFloat32, "F32"},
                                           {DType::kFloat16, "F16"},
                                           {DType::kBFloat16, "BF16"},
                                           {DType::kUInt8, "U8"}}};

Ints read_sizes(const Json& list) {
  const auto is_size = [](const Json& item) { return item.is_integer() && item.integer() >= 0; };
  require(list.is_list() && std::ranges::all_of(list.items(), is_size),
          "its description is damaged");
  Ints sizes;
  for (const Json& item : list.items()) sizes.push_back(item.integer());
  return sizes;
}

}  // namespace

SafetensorsFile::SafetensorsFile(const std::filesystem::path& path) : file_(map_file(path)) {
  const std::string_view bytes(static_cast<const char*>(file_->handle()), file_->size());
  require(!bytes.starts_with("version https://git-lfs"),
          "it is a Git LFS pointer; run `git lfs pull` to fetch the real file");
  uint64_t length = 0;
  if (bytes.size() > sizeof length) std::memcpy(&length, bytes.data(), sizeof length);
  require(length > 0 && bytes[sizeof length] == '{', "it is not a safetensors file");
  require(length <= bytes.size() - sizeof length, "it is cut short, within its header");
  data_start_ = sizeof length + length;
  entries_ =
      with_context([&] { return Json::parse_object(bytes.substr(sizeof length, length), "it"); },
                   [] { return "its header is damaged"; });
  metadata_ = entries_[kMetadata];
  entries_.erase(kMetadata);
}

std::vector<std::string> SafetensorsFile::names() const {
  std::vector<std::string> all;
  for (const auto& entry : entries_.members()) all.push_back(entry.first);
  return all;
}

Tensor SafetensorsFile::tensor(std::string_view name) const {
  const Json& entry = entries_[name];
  const Shape shape = read_sizes(entry["shape"]);
  const Ints offsets = read_sizes(entry["data_offsets"]);
  require(offsets.size() == 2, "its description is damaged");
  const auto* label = std::ranges::find_if(
      kLabels, [&](const Label& each) { return entry["dtype"] == each.second; });
  require(label != kLabels.end(), "its type {} is not one that Onward reads",
          entry["dtype"].dump());
  const size_t begin = offsets[0];
  const size_t end = offsets[1];
  require(begin <= end && end - begin == element_count(shape) * size_of(label->first),
          "its shape {} does not suit its length", shape);
  require(end <= file_->size() - data_start_, "the file is cut short");
  return {label->first, shape, file_, data_start_ + begin};
}

void write_safetensors(const Tensors& tensors, Json metadata, const std::filesystem::path& path) {
  Json header;
  std::vector<std::string_view> contents;
  size_t offset = 0;
  for (const auto& [dtype, label] : kLabels) {
    for (const auto& [name, tensor] : tensors) {
      if (tensor.dtype() != dtype) continue;
      require(name != kMetadata, "safetensors keeps the name '{}' for itself; rename that weight",
              name);
      if (!Json::can_hold(name)) {
        fail(ErrorCode::kInvalidGraph,
             "a weight's name is not UTF-8, which safetensors needs; rename it");
      }
      header.set(name,
                 Json::Object{{"dtype", label},
                              {"shape", tensor.shape()},
                              {"data_offsets", Json::List{offset, offset + tensor.byte_size()}}});
      offset += contents.emplace_back(tensor.chars()).size();
    }
  }
  require(contents.size() == tensors.size(), "a tensor has a type that safetensors cannot hold");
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

}  // namespace onward
