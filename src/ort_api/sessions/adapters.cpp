// onnxruntime's files of LoRA weights, which are FlatBuffers. The root table has a format version,
// two more versions and a list of parameters. A parameter has a name, a shape, a type and bytes.

#include <cstring>

#include "base/memory/file.h"
#include "base/system/path.h"
#include "ort_api/objects/options.h"
#include "ort_api/objects/serve.h"

namespace onward::ort {
namespace {

/// All positions count from the file's start, and are checked against its end.
class FlatFile {
 public:
  explicit FlatFile(std::string_view bytes) : bytes_(bytes) {}

  std::string_view part(size_t position, size_t size) const {
    require(position <= bytes_.size() && size <= bytes_.size() - position,
            "it is truncated or damaged; download or export it again");
    return bytes_.substr(position, size);
  }

  template <class T>
  T number(size_t position) const {
    T value;
    std::memcpy(&value, part(position, sizeof(T)).data(), sizeof(T));
    return value;
  }
  /// Follows the offset that is stored here.
  size_t follow(size_t position) const { return position + number<uint32_t>(position); }

  /// Returns the position of a table's field, or 0 if the table leaves it out.
  size_t field(size_t table, size_t index) const {
    const size_t layout = table - number<int32_t>(table);
    const size_t entry = 2 * (index + 2);
    const size_t offset = entry < number<uint16_t>(layout) ? number<uint16_t>(layout + entry) : 0;
    return offset > 0 ? table + offset : 0;
  }
  int32_t integer(size_t table, size_t index) const {
    return field(table, index) > 0 ? number<int32_t>(field(table, index)) : 0;
  }
  /// Returns the bytes of a field that is a string or a list.
  std::string_view list(size_t table, size_t index, size_t item_size) const {
    if (field(table, index) == 0) return {};
    const size_t start = follow(field(table, index));
    return part(start + sizeof(uint32_t), number<uint32_t>(start) * item_size);
  }
  size_t position_of(std::string_view part) const { return part.data() - bytes_.data(); }

 private:
  std::string_view bytes_;
};

onnx::NamedTensor read_parameter(const FlatFile& file, size_t table) {
  const std::string name(file.list(table, 0, 1));
  const std::string_view sizes = file.list(table, 1, sizeof(int64_t));
  const std::string_view contents = file.list(table, 3, 1);
  const DType dtype = dtype_from_onnx(file.integer(table, 2));
  Shape shape;
  for (size_t at = 0; at < sizes.size(); at += sizeof(int64_t))
    shape.push_back(file.number<int64_t>(file.position_of(sizes) + at));
  require(dtype != DType::kString && element_count(shape) * size_of(dtype) == contents.size(),
          "'{}' has {} bytes, which is no {} tensor of shape {}", name, contents.size(), dtype,
          shape);
  return {name, Tensor::borrow(dtype, shape, contents.data()).clone()};
}

OrtLoraAdapter read_adapter(std::string_view bytes) {
  const FlatFile file(bytes);
  require(bytes.size() >= 8 && file.part(4, 4) == "TORT",
          "it is not in onnxruntime's .onnx_adapter format; convert it with Olive");
  const size_t root = file.follow(0);
  require(file.integer(root, 0) == 1, "expected version 1 of its format, got {}",
          file.integer(root, 0));
  const std::string_view offsets = file.list(root, 3, sizeof(uint32_t));
  std::vector<onnx::NamedTensor> weights;
  size_t total = 0;
  for (size_t at = 0; at < offsets.size(); at += sizeof(uint32_t)) {
    weights.push_back(read_parameter(file, file.follow(file.position_of(offsets) + at)));
    // Parameters that all point to the same bytes could otherwise fill the memory.
    total += weights.back().name.size() + weights.back().tensor.byte_size();
    file.part(0, total);
  }
  return {std::make_shared<const std::vector<onnx::NamedTensor>>(std::move(weights))};
}

OrtLoraAdapter* new_adapter(std::string_view bytes, const std::string& origin) {
  return new OrtLoraAdapter(with_context([&] { return read_adapter(bytes); },
                                         [&] { return "cannot load the adapter " + origin; }));
}

}  // namespace

// The weights stay on the host, whichever allocator is given.
void serve_adapters() {
  serve<&OrtApi::CreateLoraAdapter>([](const Path& path, OrtAllocator*, OrtLoraAdapter*& out) {
    const auto file = map_file(path);
    out = new_adapter({static_cast<const char*>(file->handle()), file->size()},
                      text("'{}'", to_utf8(path)));
  });
  serve<&OrtApi::CreateLoraAdapterFromArray>(
      [](const void* data, size_t bytes, OrtAllocator*, OrtLoraAdapter*& out) {
        out = new_adapter({given(static_cast<const char*>(data), bytes, "bytes").data(), bytes},
                          "in memory");
      });
  serve<&OrtApi::ReleaseLoraAdapter>([](OrtLoraAdapter* adapter) { delete adapter; });
}

}  // namespace onward::ort
