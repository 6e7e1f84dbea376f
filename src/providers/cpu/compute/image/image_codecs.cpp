// The compressed image formats. Each one's library is loaded when a model first meets such a file,
// so that neither building nor any other model needs it. What is declared here of a library is
// fixed by the version in its file's name.

#include "providers/cpu/compute/image/image_codecs.h"

#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>

#include "base/system/os.h"

namespace onward::cpu {
namespace {

/// Never unloaded. If loading fails, a static one is tried again the next time.
class Library {
 public:
  Library(const char* file, const char* package) : file_(file) {
    std::string reason;
    library_ = os::Library::from_system(file, reason);
    if (library_) return;
    fail(ErrorCode::kNotImplemented,
         "decoding this image needs {}, which cannot be loaded; install the package {}, or your "
         "system's equivalent",
         file, package);
  }

  template <class Function>
  Function* find(const char* name) const {
    void* function = library_.value().find(name);
    if (function == nullptr) fail(ErrorCode::kNotImplemented, "{} lacks {}", file_, name);
    return reinterpret_cast<Function*>(function);
  }

  /// The arguments must have exactly the parameters' types, pointers aside.
  template <class Result = void, class... Args>
  Result call(const char* name, Args... arguments) const {
    return find<Result(Args...)>(name)(arguments...);
  }

  /// Calls a function that makes an object, which `destroy` will be called on.
  template <class... Args>
  std::shared_ptr<void> make(const char* name, const char* destroy, Args... arguments) const {
    auto* deleter = find<void(void*)>(destroy);
    void* object = call<void*>(name, arguments...);
    require_intact(object != nullptr);
    return {object, deleter};
  }

 private:
  const char* file_;
  std::optional<os::Library> library_;
};

/// A Cursor is the file as a stream, for a library's callbacks.
struct Cursor {
  FileBytes file;
  uint64_t position = 0;

  size_t read(void* target, size_t wanted) {
    if (position >= file.size()) return 0;
    const size_t count = std::min<size_t>(wanted, file.size() - position);
    std::memcpy(target, file.data() + position, count);
    position += count;
    return count;
  }
};

/// libpng reports an error by jumping out of its own frames.
class PngReader {
 public:
  PngReader(const Library& png, FileBytes file)
      : png_(png), destroy_(png.find<Destroy>("png_destroy_read_struct")), cursor_{file} {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { destroy_(&state_, &info_, nullptr); }

  /// Returns null if the file is damaged. Nothing here may need a destructor.
  const uint8_t* const* read_rows() {
    // Strip to 8 bits, strip alpha, unpack, expand palettes, and turn gray to RGB.
    constexpr int kToRgb = 0x1 | 0x2 | 0x4 | 0x10 | 0x2000;
    current = this;
    if (setjmp(escape_) != 0) return nullptr;
    state_ = png_.call<void*>("png_create_read_struct", "1.6.0", nullptr, &give_up, &ignore);
    info_ = png_.call<void*>("png_create_info_struct", state_);
    if (info_ == nullptr) return nullptr;
    png_.call("png_set_read_fn", state_, this, &read);
    png_.call("png_read_png", state_, info_, kToRgb, nullptr);
    return png_.call<const uint8_t* const*>("png_get_rows", state_, info_);
  }

  size_t row_bytes() const { return png_.call<size_t>("png_get_rowbytes", state_, info_); }

 private:
  using Destroy = void(void**, void**, void**);

  static void ignore(void*, const char*) {}
  [[noreturn]] static void give_up(void*, const char*) { std::longjmp(current->escape_, 1); }
  static void read(void*, uint8_t* target, size_t count) {
    if (current->cursor_.read(target, count) != count) give_up(nullptr, nullptr);
  }

  static inline thread_local PngReader* current = nullptr;

  const Library& png_;
  Destroy* destroy_;
  Cursor cursor_;
  void* state_ = nullptr;
  void* info_ = nullptr;
  std::jmp_buf escape_{};
};

/// This mirrors OpenJPEG's opj_image_comp_t.
struct Jpeg2000Plane {
  uint32_t step_x, step_y, width, height, left, top, bits, unused, is_signed, resolutions, factor;
  const int32_t* samples;
  uint16_t is_alpha;
};

/// This mirrors the start of OpenJPEG's opj_image_t.
struct Jpeg2000Image {
  uint32_t left, top, right, bottom, plane_count;
  int colour_space;
  const Jpeg2000Plane* planes;
};

void copy_planes(const Jpeg2000Image& source, const Tensor& image) {
  constexpr int kLastRgbOrGray = 2;
  require_intact(source.plane_count > 0);
  for (int channel = 0; channel < 3; ++channel) {
    const Jpeg2000Plane& plane = source.planes[source.plane_count >= 3 ? channel : 0];
    if (source.colour_space > kLastRgbOrGray || plane.height != image.shape()[0] ||
        plane.width != image.shape()[1]) {
      fail(ErrorCode::kNotImplemented, "a JPEG 2000 image must be RGB or gray, and not subsampled");
    }
    require_intact(plane.samples != nullptr && plane.bits >= 1 && plane.bits <= 32);
    const int64_t levels = int64_t{1} << plane.bits;
    const int64_t offset = plane.is_signed != 0 ? levels / 2 : 0;
    for (int64_t i = 0; i < image.size() / 3; ++i) {
      image.data<uint8_t>()[3 * i + channel] = scaled_sample(plane.samples[i] + offset, levels - 1);
    }
  }
}

std::shared_ptr<void> jpeg2000_stream(const Library& library, Cursor& cursor) {
  auto stream = library.make("opj_stream_default_create", "opj_stream_destroy", 1);
  const auto read = [](void* target, size_t wanted, Cursor* from) {
    const size_t count = from->read(target, wanted);
    return count > 0 ? count : SIZE_MAX;
  };
  const auto skip = [](int64_t count, Cursor* from) {
    from->position += count;
    return count;
  };
  const auto seek = [](int64_t position, Cursor* from) {
    from->position = position;
    return 1;
  };
  library.call("opj_stream_set_user_data", stream.get(), &cursor, nullptr);
  library.call("opj_stream_set_user_data_length", stream.get(), uint64_t{cursor.file.size()});
  library.call("opj_stream_set_read_function", stream.get(), +read);
  library.call("opj_stream_set_skip_function", stream.get(), +skip);
  library.call("opj_stream_set_seek_function", stream.get(), +seek);
  return stream;
}

std::shared_ptr<void> open_tiff(const Library& library, Cursor& cursor) {
  const auto read = [](Cursor* from, void* target, ptrdiff_t wanted) {
    return static_cast<ptrdiff_t>(from->read(target, wanted));
  };
  const auto write = [](Cursor*, void*, ptrdiff_t) { return ptrdiff_t{-1}; };
  const auto seek = [](Cursor* from, uint64_t offset, int origin) {
    if (origin == SEEK_SET) from->position = 0;
    if (origin == SEEK_END) from->position = from->file.size();
    return from->position += offset;
  };
  const auto close = [](Cursor*) { return 0; };
  const auto size = [](Cursor* from) { return uint64_t{from->file.size()}; };
  // Otherwise it prints its complaints.
  const auto silence = [](void*, void*, const char*, const char*, void*) { return 1; };
  const auto options = library.make("TIFFOpenOptionsAlloc", "TIFFOpenOptionsFree");
  library.call("TIFFOpenOptionsSetErrorHandlerExtR", options.get(), +silence, nullptr);
  library.call("TIFFOpenOptionsSetWarningHandlerExtR", options.get(), +silence, nullptr);
  return library.make("TIFFClientOpenExt", "TIFFClose", "image", "rm", &cursor, +read, +write,
                      +seek, +close, +size, nullptr, nullptr, options.get());
}

}  // namespace

Tensor decode_jpeg(FileBytes file) {
  static const Library library("libturbojpeg.so.0", "libturbojpeg0");
  constexpr int kRgb = 0;
  constexpr int kCmyk = 3;
  constexpr int kLimitScans = 1 << 15;
  const auto decoder = library.make("tjInitDecompress", "tjDestroy");
  int width = 0;
  int height = 0;
  int subsampling = 0;
  int colour_space = 0;
  require_intact(library.call<int>("tjDecompressHeader3", decoder.get(), file.data(), file.size(),
                                   &width, &height, &subsampling, &colour_space) == 0);
  if (colour_space >= kCmyk) fail(ErrorCode::kNotImplemented, "CMYK JPEG images are not supported");
  Tensor image = blank_image(height, width);
  require_intact(library.call<int>("tjDecompress2", decoder.get(), file.data(), file.size(),
                                   image.bytes(), width, 0, height, kRgb, kLimitScans) == 0);
  return image;
}

Tensor decode_png(FileBytes file) {
  static const Library library("libpng16.so.16", "libpng16-16");
  // The size is read here so that it is checked before the library allocates.
  require_intact(number_at(file, 12, 4, true) == 0x49484452);  // Those bytes spell "IHDR".
  Tensor image = blank_image(number_at(file, 20, 4, true), number_at(file, 16, 4, true));
  const size_t row_bytes = 3 * image.shape()[1];
  PngReader reader(library, file);
  const uint8_t* const* rows = reader.read_rows();
  require_intact(rows != nullptr && reader.row_bytes() == row_bytes);
  for (int64_t i = 0; i < image.shape()[0]; ++i) {
    std::memcpy(image.bytes() + i * row_bytes, rows[i], row_bytes);
  }
  return image;
}

Tensor decode_webp(FileBytes file) {
  static const Library library("libwebp.so.7", "libwebp7");
  int width = 0;
  int height = 0;
  require_intact(library.call<int>("WebPGetInfo", file.data(), file.size(), &width, &height) != 0);
  Tensor image = blank_image(height, width);
  require_intact(library.call<void*>("WebPDecodeRGBInto", file.data(), file.size(), image.bytes(),
                                     image.byte_size(), 3 * width) != nullptr);
  return image;
}

Tensor decode_tiff(FileBytes file) {
  static const Library library("libtiff.so.6", "libtiff6");
  constexpr uint32_t kWidthTag = 256;
  constexpr uint32_t kHeightTag = 257;
  constexpr int kTopLeft = 1;
  Cursor cursor{file};
  const auto tiff = open_tiff(library, cursor);
  const auto field = [&](uint32_t tag) {
    uint32_t value = 0;
    library.find<int(void*, uint32_t, ...)>("TIFFGetField")(tiff.get(), tag, &value);
    return value;
  };
  const uint32_t width = field(kWidthTag);
  const uint32_t height = field(kHeightTag);
  Tensor image = blank_image(height, width);
  std::array<char, 1024> reason{};
  if (library.call<int>("TIFFRGBAImageOK", tiff.get(), reason.data()) == 0) {
    fail(ErrorCode::kNotImplemented, "this TIFF image is not supported: {}", reason.data());
  }
  std::vector<uint32_t> pixels(image.size() / 3);
  require_intact(library.call<int>("TIFFReadRGBAImageOriented", tiff.get(), width, height,
                                   pixels.data(), kTopLeft, 1) != 0);
  auto* y = image.data<uint8_t>();
  for (const uint32_t pixel : pixels) {
    for (const int shift : {0, 8, 16}) *y++ = static_cast<uint8_t>(pixel >> shift);
  }
  return image;
}

Tensor decode_jpeg2000(FileBytes file) {
  static const Library library("libopenjp2.so.7", "libopenjp2-7");
  constexpr int kCodestream = 0;
  constexpr int kContainer = 2;
  Cursor cursor{file};
  const auto stream = jpeg2000_stream(library, cursor);
  const auto codec = library.make("opj_create_decompress", "opj_destroy_codec",
                                  file[0] == 0xFF ? kCodestream : kContainer);
  // This is twice the size of opj_dparameters_t, whose fields keep their defaults.
  std::vector<uint64_t> parameters(2048);
  library.call("opj_set_default_decoder_parameters", parameters.data());
  require_intact(library.call<int>("opj_setup_decoder", codec.get(), parameters.data()) != 0);
  Jpeg2000Image* source = nullptr;
  const int has_header = library.call<int>("opj_read_header", stream.get(), codec.get(), &source);
  const std::shared_ptr<void> owner(source, library.find<void(void*)>("opj_image_destroy"));
  require_intact(has_header != 0 && source != nullptr);
  Tensor image = blank_image(source->bottom - source->top, source->right - source->left);
  require_intact(library.call<int>("opj_decode", codec.get(), stream.get(), source) != 0);
  copy_planes(*source, image);
  return image;
}

}  // namespace onward::cpu
