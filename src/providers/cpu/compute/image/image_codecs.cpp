// The compressed image formats. Each one's library is loaded when a model first meets such a file,
// so that no other model needs it. The build takes only its header.

#include "providers/cpu/compute/image/image_codecs.h"

#include <openjpeg.h>
#include <png.h>
#include <tiffio.h>
#include <turbojpeg.h>
#include <webp/decode.h>

#include <array>
#include <csetjmp>
#include <cstdio>
#include <cstring>

#include "base/system/shared_library.h"

/// Gives a function of the codec's `library`, with the type that the codec's header declares.
#define ONWARD_CODEC(library, function) codec_function<decltype(function)>(library, #function)

namespace onward::cpu {
namespace {

/// Callers keep the result in a static variable, so a failure is tried again at the next image.
SharedLibrary load_codec(const char* file, const char* package) {
  std::string reason;
  if (auto library = SharedLibrary::from_system(file, reason)) return std::move(*library);
  fail(ErrorCode::kNotImplemented,
       "decoding this image needs {}, which cannot be loaded; install the package {}, or your "
       "system's equivalent",
       file, package);
}

template <class Function>
Function* codec_function(const SharedLibrary& library, const char* name) {
  auto* function = library.find<Function>(name);
  if (function == nullptr) fail(ErrorCode::kNotImplemented, "{} lacks {}", library.path(), name);
  return function;
}

/// Takes over an object that a codec has made. Null means that the file is damaged.
template <class T, class Destroy>
std::shared_ptr<T> owned(T* object, Destroy* destroy) {
  require_intact(object != nullptr);
  return {object, destroy};
}

/// Presents the file as a stream to a library's callbacks, which get it as their user data.
struct Cursor {
  static Cursor& of(void* user_data) { return *static_cast<Cursor*>(user_data); }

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
  PngReader(const SharedLibrary& png, FileBytes file)
      : png_(png), destroy_(ONWARD_CODEC(png, png_destroy_read_struct)), cursor_{file} {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { destroy_(&state_, &info_, nullptr); }

  /// Returns null if the file is damaged. Nothing here may need a destructor.
  const png_byte* const* read_rows() {
    constexpr int kToRgb = PNG_TRANSFORM_STRIP_16 | PNG_TRANSFORM_STRIP_ALPHA |
                           PNG_TRANSFORM_PACKING | PNG_TRANSFORM_EXPAND | PNG_TRANSFORM_GRAY_TO_RGB;
    current = this;
    if (setjmp(escape_) != 0) return nullptr;
    state_ =
        ONWARD_CODEC(png_, png_create_read_struct)(PNG_LIBPNG_VER_STRING, nullptr, give_up, ignore);
    info_ = ONWARD_CODEC(png_, png_create_info_struct)(state_);
    if (info_ == nullptr) return nullptr;
    ONWARD_CODEC(png_, png_set_read_fn)(state_, this, read);
    ONWARD_CODEC(png_, png_read_png)(state_, info_, kToRgb, nullptr);
    return ONWARD_CODEC(png_, png_get_rows)(state_, info_);
  }

  size_t row_bytes() const { return ONWARD_CODEC(png_, png_get_rowbytes)(state_, info_); }

 private:
  static void ignore(png_struct*, const char*) {}
  [[noreturn]] static void give_up(png_struct*, const char*) { std::longjmp(current->escape_, 1); }
  static void read(png_struct* state, png_byte* target, size_t count) {
    if (current->cursor_.read(target, count) != count) give_up(state, nullptr);
  }

  static inline thread_local PngReader* current = nullptr;

  const SharedLibrary& png_;
  decltype(&png_destroy_read_struct) destroy_;
  Cursor cursor_;
  png_struct* state_ = nullptr;
  png_info* info_ = nullptr;
  std::jmp_buf escape_{};
};

void copy_planes(const opj_image_t& source, const Tensor& image) {
  require_intact(source.numcomps > 0);
  for (int channel = 0; channel < 3; ++channel) {
    const opj_image_comp_t& plane = source.comps[source.numcomps >= 3 ? channel : 0];
    if (source.color_space > OPJ_CLRSPC_GRAY || plane.h != image.shape()[0] ||
        plane.w != image.shape()[1]) {
      fail(ErrorCode::kNotImplemented, "a JPEG 2000 image must be RGB or gray, and not subsampled");
    }
    require_intact(plane.data != nullptr && plane.prec >= 1 && plane.prec <= 32);
    const int64_t levels = int64_t{1} << plane.prec;
    const int64_t offset = plane.sgnd != 0 ? levels / 2 : 0;
    for (int64_t i = 0; i < image.size() / 3; ++i) {
      image.data<uint8_t>()[3 * i + channel] = scaled_sample(plane.data[i] + offset, levels - 1);
    }
  }
}

std::shared_ptr<opj_stream_t> jpeg2000_stream(const SharedLibrary& library, Cursor& cursor) {
  auto stream = owned(ONWARD_CODEC(library, opj_stream_default_create)(OPJ_STREAM_READ),
                      ONWARD_CODEC(library, opj_stream_destroy));
  const auto read = [](void* target, OPJ_SIZE_T wanted, void* from) -> OPJ_SIZE_T {
    const size_t count = Cursor::of(from).read(target, wanted);
    return count > 0 ? count : SIZE_MAX;
  };
  const auto skip = [](OPJ_OFF_T count, void* from) {
    Cursor::of(from).position += count;
    return count;
  };
  const auto seek = [](OPJ_OFF_T position, void* from) {
    Cursor::of(from).position = position;
    return OPJ_TRUE;
  };
  ONWARD_CODEC(library, opj_stream_set_user_data)(stream.get(), &cursor, nullptr);
  ONWARD_CODEC(library, opj_stream_set_user_data_length)(stream.get(), cursor.file.size());
  ONWARD_CODEC(library, opj_stream_set_read_function)(stream.get(), read);
  ONWARD_CODEC(library, opj_stream_set_skip_function)(stream.get(), skip);
  ONWARD_CODEC(library, opj_stream_set_seek_function)(stream.get(), seek);
  return stream;
}

// Before libtiff 4.5, error handlers could be set only for the whole process.
#if TIFFLIB_VERSION < 20221213
std::shared_ptr<TIFF> open_tiff(const SharedLibrary&, Cursor&) {
  fail(ErrorCode::kNotImplemented,
       "decoding TIFF needs libtiff 4.5 or later; install its headers, and build Onward again");
}
#else
std::shared_ptr<TIFF> open_tiff(const SharedLibrary& library, Cursor& cursor) {
  const auto read = [](void* from, void* target, tmsize_t wanted) {
    return static_cast<tmsize_t>(Cursor::of(from).read(target, wanted));
  };
  const auto write = [](void*, void*, tmsize_t) { return tmsize_t{-1}; };
  const auto seek = [](void* user_data, toff_t offset, int origin) -> toff_t {
    Cursor& from = Cursor::of(user_data);
    if (origin == SEEK_SET) from.position = 0;
    if (origin == SEEK_END) from.position = from.file.size();
    return from.position += offset;
  };
  const auto close = [](void*) { return 0; };
  const auto size = [](void* from) { return toff_t{Cursor::of(from).file.size()}; };
  // Without a handler, libtiff prints its complaints.
  const auto silence = [](TIFF*, void*, const char*, const char*, va_list) { return 1; };
  const auto options = owned(ONWARD_CODEC(library, TIFFOpenOptionsAlloc)(),
                             ONWARD_CODEC(library, TIFFOpenOptionsFree));
  ONWARD_CODEC(library, TIFFOpenOptionsSetErrorHandlerExtR)(options.get(), silence, nullptr);
  ONWARD_CODEC(library, TIFFOpenOptionsSetWarningHandlerExtR)(options.get(), silence, nullptr);
  const auto open = ONWARD_CODEC(library, TIFFClientOpenExt);
  return owned(
      open("image", "rm", &cursor, read, write, seek, close, size, nullptr, nullptr, options.get()),
      ONWARD_CODEC(library, TIFFClose));
}
#endif

}  // namespace

Tensor decode_jpeg(FileBytes file) {
  static const SharedLibrary library = load_codec("libturbojpeg.so.0", "libturbojpeg0");
  const auto decoder =
      owned(ONWARD_CODEC(library, tjInitDecompress)(), ONWARD_CODEC(library, tjDestroy));
  int width = 0;
  int height = 0;
  int subsampling = 0;
  int colour_space = 0;
  const auto read_header = ONWARD_CODEC(library, tjDecompressHeader3);
  require_intact(read_header(decoder.get(), file.data(), file.size(), &width, &height, &subsampling,
                             &colour_space) == 0);
  if (colour_space >= TJCS_CMYK)
    fail(ErrorCode::kNotImplemented, "CMYK JPEG images are not supported");
  Tensor image = blank_image(height, width);
  const auto decompress = ONWARD_CODEC(library, tjDecompress2);
  require_intact(decompress(decoder.get(), file.data(), file.size(), image.data<uint8_t>(), width,
                            0, height, TJPF_RGB, TJFLAG_LIMITSCANS) == 0);
  return image;
}

Tensor decode_png(FileBytes file) {
  static const SharedLibrary library = load_codec("libpng16.so.16", "libpng16-16");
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
  static const SharedLibrary library = load_codec("libwebp.so.7", "libwebp7");
  int width = 0;
  int height = 0;
  require_intact(ONWARD_CODEC(library, WebPGetInfo)(file.data(), file.size(), &width, &height) !=
                 0);
  Tensor image = blank_image(height, width);
  const auto decode = ONWARD_CODEC(library, WebPDecodeRGBInto);
  require_intact(decode(file.data(), file.size(), image.data<uint8_t>(), image.byte_size(),
                        3 * width) != nullptr);
  return image;
}

Tensor decode_tiff(FileBytes file) {
  static const SharedLibrary library = load_codec("libtiff.so.6", "libtiff6");
  Cursor cursor{file};
  const auto tiff = open_tiff(library, cursor);
  const auto field = [&](uint32_t tag) {
    uint32_t value = 0;
    ONWARD_CODEC(library, TIFFGetField)(tiff.get(), tag, &value);
    return value;
  };
  const uint32_t width = field(TIFFTAG_IMAGEWIDTH);
  const uint32_t height = field(TIFFTAG_IMAGELENGTH);
  Tensor image = blank_image(height, width);
  std::array<char, 1024> reason{};
  if (ONWARD_CODEC(library, TIFFRGBAImageOK)(tiff.get(), reason.data()) == 0) {
    fail(ErrorCode::kNotImplemented, "this TIFF image is not supported: {}", reason.data());
  }
  std::vector<uint32_t> pixels(image.size() / 3);
  const auto read = ONWARD_CODEC(library, TIFFReadRGBAImageOriented);
  require_intact(read(tiff.get(), width, height, pixels.data(), ORIENTATION_TOPLEFT, 1) != 0);
  auto* y = image.data<uint8_t>();
  for (const uint32_t pixel : pixels) {
    for (const uint32_t sample : {TIFFGetR(pixel), TIFFGetG(pixel), TIFFGetB(pixel)})
      *y++ = static_cast<uint8_t>(sample);
  }
  return image;
}

Tensor decode_jpeg2000(FileBytes file) {
  static const SharedLibrary library = load_codec("libopenjp2.so.7", "libopenjp2-7");
  Cursor cursor{file};
  const auto stream = jpeg2000_stream(library, cursor);
  const OPJ_CODEC_FORMAT format = file[0] == 0xFF ? OPJ_CODEC_J2K : OPJ_CODEC_JP2;
  const auto codec = owned(ONWARD_CODEC(library, opj_create_decompress)(format),
                           ONWARD_CODEC(library, opj_destroy_codec));
  opj_dparameters_t parameters;
  ONWARD_CODEC(library, opj_set_default_decoder_parameters)(&parameters);
  require_intact(ONWARD_CODEC(library, opj_setup_decoder)(codec.get(), &parameters) != 0);
  opj_image_t* source = nullptr;
  const OPJ_BOOL has_header =
      ONWARD_CODEC(library, opj_read_header)(stream.get(), codec.get(), &source);
  const auto owner = owned(source, ONWARD_CODEC(library, opj_image_destroy));
  require_intact(has_header != 0);
  Tensor image = blank_image(source->y1 - source->y0, source->x1 - source->x0);
  require_intact(ONWARD_CODEC(library, opj_decode)(codec.get(), stream.get(), source) != 0);
  copy_planes(*source, image);
  return image;
}

}  // namespace onward::cpu
