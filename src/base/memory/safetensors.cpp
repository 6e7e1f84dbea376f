#include "base/memory/safetensors.h"

#include <array>
#include <cstring>

#include "base/memory/file.h"

namespace onward {
namespace {

using Label = std::pair<DType, std::string_view>;
constexpr std::array<Label, 6> kLabels = {{{DType::kFloat64, "F64"},
                                           {DType::kFloat32, "F32"},
                                           {DType::kFloat16, "F16"},
                                           {DType::kBFloat16, "BF16"},
                                           {DType::kInt64, "I64"},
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

std::string_view SafetensorsFile::label_of(DType dtype) {
  const auto* label = std::ranges::find(kLabels, dtype, &Label::first);
  require(label != kLabels.end(), "safetensors files cannot hold {}", dtype);
  return label->second;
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

}  // namespace onward
