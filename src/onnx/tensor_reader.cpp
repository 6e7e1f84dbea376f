#include "onnx/tensor_reader.h"

#include <bit>
#include <charconv>

#include "base/memory/file.h"
#include "base/memory/packed_bits.h"
#include "base/system/path.h"
#include "onnx/schema.h"
#include "onnx/wire.h"

namespace onward::onnx {

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is little-endian");

struct TensorReader::Fields {
  std::string name;
  int64_t dtype = 0;
  Shape shape;
  std::optional<std::string_view> raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  Ints integers;
  Strings strings;
  bool is_external = false;
  std::map<std::string, std::string> external;
};

namespace {

namespace fs = std::filesystem;

/// Smaller tensors are copied as they are read, so that only weights are ever unaligned views.
constexpr size_t kViewBytes = 16384;

/// Sparse tensors are read into dense ones, of at most this multiple of the file, and this much.
constexpr size_t kDenseMultiple = 1000;
constexpr size_t kDenseExtraBytes = size_t{256} << 20;

void require_amount(size_t expected, size_t given, std::string_view unit, const Shape& shape) {
  if (expected != given) {
    fail(ErrorCode::kInvalidGraph, "the shape {} needs {} {}, but {} are stored", shape, expected,
         unit, given);
  }
}

Tensor from_raw(DType dtype, const Shape& shape, const std::shared_ptr<Buffer>& file, size_t offset,
                size_t length) {
  require(dtype != DType::kString, "strings cannot be stored as raw data");
  require_amount(packed_size(dtype, element_count(shape)), length, "bytes", shape);
  if (info(dtype).bits < 8) {
    const Tensor packed(DType::kUInt8, {static_cast<int64_t>(length)}, file, offset);
    Tensor unpacked = unpack_bits(dtype, shape, packed.data<uint8_t>());
    packed.release_pages();
    return unpacked;
  }
  if (dtype == DType::kBool) return Tensor(DType::kUInt8, shape, file, offset).cast(dtype);
  const Tensor view(dtype, shape, file, offset);
  return length < kViewBytes ? view.clone() : view;
}

template <class Real>
Tensor from_reals(DType dtype, const Shape& shape, const std::vector<Real>& numbers) {
  require_amount(element_count(shape) * size_of(dtype) / sizeof(Real), numbers.size(), "numbers",
                 shape);
  return Tensor::borrow(dtype, shape, numbers.data()).clone();
}

/// The integer fields also hold the bits of the narrow floats, and narrower types a byte at a time.
Tensor from_integers(DType dtype, const Shape& shape, const Ints& numbers) {
  const int64_t count = element_count(shape);
  if (8 % info(dtype).bits == 0 && info(dtype).bits < 8) {
    require_amount(packed_size(dtype, count), numbers.size(), "numbers", shape);
    return unpack_bits(dtype, shape, Tensor::of(numbers).cast(DType::kUInt8).data<uint8_t>());
  }
  require_amount(count, numbers.size(), "numbers", shape);
  const DType storage = !is_float(dtype)      ? dtype
                        : size_of(dtype) == 2 ? DType::kUInt16
                                              : DType::kUInt8;
  return {dtype, shape, Tensor::of(numbers).cast(storage).buffer()};
}

size_t parse_size(const std::string& digits, std::string_view what) {
  size_t size = 0;
  const auto [end, status] = std::from_chars(digits.data(), digits.data() + digits.size(), size);
  require(status == std::errc() && end == digits.data() + digits.size(),
          "expected the external data's {} to be a number, got '{}'", what, digits);
  return size;
}

bool is_within(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

/// The Hugging Face cache keeps a model in <cache>/<kind>--<name>/snapshots/<commit>, as links to
/// files in the repository's `blobs`, which may in turn be links into the cache's own `blobs`.
/// Those two are not resolved, so a link in their place leads nowhere that is allowed.
bool is_blob_for(const fs::path& file, fs::path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    const fs::path repository = folder.parent_path().parent_path();
    if (folder.parent_path().filename() == "snapshots" &&
        to_utf8(repository.filename()).find("--") != std::string::npos &&
        (is_within(file, repository / "blobs") ||
         is_within(file, repository.parent_path() / "blobs"))) {
      return true;
    }
  }
  return false;
}

}  // namespace

void require_replaces(const Tensor& given, std::string_view name, DType dtype, const Shape& shape) {
  require(given.dtype() == dtype && given.shape() == shape,
          "expected the initializer given for '{}' to be {} {}, as in the model, got {} {}", name,
          dtype, shape, given.dtype(), given.shape());
}

NamedTensor TensorReader::read(std::string_view message) {
  using namespace tensor_field;
  Fields fields;
  for (Reader reader(message); reader.next();) {
    const uint32_t field = reader.field();
    if (field == kDims) reader.append_integers(fields.shape);
    if (field == kDType) fields.dtype = reader.integer();
    if (field == kName) fields.name = reader.string();
    if (field == kRaw) fields.raw = reader.bytes();
    if (field == kFloats) reader.append_reals(fields.floats);
    if (field == kDoubles) reader.append_reals(fields.doubles);
    if (field == kStrings) fields.strings.push_back(reader.string());
    if (field == kLocation) fields.is_external = reader.integer() == 1;
    if (field == kInt32s || field == kInt64s || field == kUInt64s) {
      reader.append_integers(fields.integers);
    }
    if (field == kExternal) fields.external.insert(read_string_pair(reader.bytes()));
  }
  if (listed_files_ != nullptr) {
    if (fields.is_external) listed_files_->insert(fields.external["location"]);
    return {fields.name, Tensor(DType::kInt64, {0})};
  }
  return {fields.name, with_context([&] { return decode(fields); },
                                    [&] { return text("tensor '{}'", fields.name); })};
}

Tensor TensorReader::decode(const Fields& fields) {
  const DType dtype = dtype_from_onnx(fields.dtype);
  const Shape& shape = fields.shape;
  if (fields.is_external) return decode_external(fields, dtype);
  if (fields.raw && !fields.raw->empty()) {
    const size_t offset = fields.raw->data() - static_cast<const char*>(file_->handle());
    return from_raw(dtype, shape, file_, offset, fields.raw->size());
  }
  if (dtype == DType::kFloat32 || dtype == DType::kComplex64) {
    return from_reals(dtype, shape, fields.floats);
  }
  if (dtype == DType::kFloat64 || dtype == DType::kComplex128) {
    return from_reals(dtype, shape, fields.doubles);
  }
  if (dtype != DType::kString) return from_integers(dtype, shape, fields.integers);
  require_amount(element_count(shape), fields.strings.size(), "strings", shape);
  return Tensor::of(fields.strings, shape);
}

Tensor TensorReader::decode_external(const Fields& fields, DType dtype) {
  if (stand_ins_ != nullptr && stand_ins_->contains(fields.name)) {
    require_replaces(stand_ins_->at(fields.name), fields.name, dtype, fields.shape);
    return stand_ins_->at(fields.name);
  }
  const auto& entries = fields.external;
  require(entries.contains("location"), "its external data has no location");
  const std::string& location = entries.at("location");
  std::shared_ptr<Buffer>& file = external_files_[location];
  if (!file) {
    const fs::path path = locate(location);
    file = map_file(path);
    opened_files_[location] = to_utf8(path);
  }
  const size_t offset = entries.contains("offset") ? parse_size(entries.at("offset"), "offset") : 0;
  const size_t length = entries.contains("length")
                            ? parse_size(entries.at("length"), "length")
                            : packed_size(dtype, element_count(fields.shape));
  if (offset > file->size() || length > file->size() - offset) {
    fail(ErrorCode::kInvalidProtobuf,
         "expected {} bytes at offset {} of '{}', which has only {}; download it again", length,
         offset, location, file->size());
  }
  return from_raw(dtype, fields.shape, file, offset, length);
}

fs::path TensorReader::locate(const std::string& location) const {
  require(!folders_.empty(),
          "its data is in the file '{}', which a model given as bytes cannot reach; load the model "
          "by its path, or name its data folder in the options",
          location);
  const auto refuse = [&] {
    fail(ErrorCode::kInvalidGraph,
         "its data is said to be at '{}', outside the model's folder; keep the two together",
         location);
  };
  const fs::path relative = utf8_path(location).lexically_normal();
  if (location.find('\0') != std::string::npos || relative.has_root_path() ||
      (!relative.empty() && *relative.begin() == "..")) {
    refuse();
  }
  for (const fs::path& folder : folders_) {
    std::error_code missing;
    fs::path resolved = fs::canonical(folder / relative, missing);
    if (missing) continue;
    const auto holds_it = [&](const fs::path& allowed) {
      return is_within(resolved, allowed) || is_blob_for(resolved, allowed);
    };
    if (std::ranges::none_of(folders_, holds_it)) refuse();
    return resolved;
  }
  fail(ErrorCode::kNoSuchFile, "its data file '{}' is missing; put it beside the model",
       to_utf8(folders_[0] / relative));
}

NamedTensor TensorReader::read_sparse(std::string_view message) {
  std::optional<NamedTensor> values;
  std::optional<Tensor> indices;
  Shape shape;
  for (Reader reader(message); reader.next();) {
    if (reader.field() == sparse_field::kValues) values = read(reader.bytes());
    if (reader.field() == sparse_field::kIndices) indices = read(reader.bytes()).tensor;
    if (reader.field() == sparse_field::kDims) reader.append_integers(shape);
  }
  require(values.has_value(), "a sparse tensor has no values");
  const Tensor& given = values->tensor;
  if (listed_files_ != nullptr) return *values;
  dense_bytes_ += element_count(shape) * size_of(given.dtype());
  const size_t most = kDenseMultiple * file_->size() + kDenseExtraBytes;
  require(dense_bytes_ <= most,
          "with '{}' of shape {}, its sparse tensors expand to more than {} bytes; store them as "
          "dense ones",
          values->name, shape, most);
  Tensor dense(given.dtype(), shape);
  if (dense.dtype() != DType::kString) std::memset(dense.bytes(), 0, dense.byte_size());

  // Each position is one flat index, or one index for each axis.
  const Ints positions = indices ? indices->to_ints() : Ints();
  const Shape limits = indices && indices->rank() == 2 ? shape : Shape{dense.size()};
  require(std::ssize(positions) == given.size() * std::ssize(limits),
          "the sparse tensor '{}' has {} values but {} indices", values->name, given.size(),
          positions.size());
  const size_t width = size_of(dense.dtype());
  auto index = positions.begin();
  for (int64_t i = 0; i < given.size(); ++i) {
    int64_t flat = 0;
    for (const int64_t limit : limits) {
      require(*index >= 0 && *index < limit, "the sparse tensor '{}' has an index outside shape {}",
              values->name, shape);
      flat = flat * limit + *index++;
    }
    copy_elements(dense.dtype(), given.bytes() + i * width, dense.bytes() + flat * width, 1);
  }
  return {values->name, dense};
}

}  // namespace onward::onnx
