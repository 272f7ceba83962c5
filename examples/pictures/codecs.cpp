#include <libexif/exif-data.h>
#include <png.h>
#include <turbojpeg.h>

#include <memory>
#include <stdexcept>
#include <string_view>

#include "picture.hpp"

namespace pictures {
namespace {

using Bytes = std::span<const unsigned char>;

Picture blank(Format format, std::size_t width, std::size_t height) {
  if (width * height == 0 || width * height > 250'000'000) {
    throw std::runtime_error("cannot handle a picture of " + std::to_string(width) + " by " +
                             std::to_string(height) + " pixels");
  }
  return {format, width, height};
}

struct Jpeg {
  std::unique_ptr<void, int (*)(tjhandle)> handle;

  explicit Jpeg(tjhandle made) : handle(made, tjDestroy) { check(made == nullptr ? -1 : 0); }
  void check(int status) const {
    if (status != 0) throw std::runtime_error(std::string("JPEG: ") + tjGetErrorStr2(handle.get()));
  }
};

struct Png : png_image {
  Png() : png_image{} { version = PNG_IMAGE_VERSION; }
  Png(const Png&) = delete;
  Png& operator=(const Png&) = delete;
  ~Png() { png_image_free(this); }
  void check(int succeeded) const {
    if (succeeded == 0) throw std::runtime_error(std::string("PNG: ") + message);
  }
};

unsigned orientation_of(Bytes file) {
  const std::unique_ptr<ExifData, void (*)(ExifData*)> exif(
      exif_data_new_from_data(file.data(), static_cast<unsigned>(file.size())), exif_data_unref);
  if (!exif) return 1;
  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
}

Picture decode_jpeg(Bytes file) {
  const Jpeg jpeg(tjInitDecompress());
  int width = 0;
  int height = 0;
  int unused = 0;
  jpeg.check(tjDecompressHeader3(jpeg.handle.get(), file.data(), file.size(), &width, &height,
                                 &unused, &unused));
  Picture picture =
      blank(Format::Jpeg, static_cast<std::size_t>(width), static_cast<std::size_t>(height));
  jpeg.check(tjDecompress2(jpeg.handle.get(), file.data(), file.size(),
                           reinterpret_cast<unsigned char*>(picture.pixels.data()), width, 0,
                           height, TJPF_RGBA, TJFLAG_STOPONWARNING));
  return upright(std::move(picture), orientation_of(file));
}

Picture decode_png(Bytes file) {
  Png png;
  png.check(png_image_begin_read_from_memory(&png, file.data(), file.size()));
  png.format = PNG_FORMAT_RGBA;
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  Picture picture = blank(Format::Png, png.width, png.height);
  png.check(png_image_finish_read(&png, nullptr, picture.pixels.data(), 0, nullptr));
  return picture;
}

std::string encode_jpeg(const Picture& picture) {
  const Jpeg jpeg(tjInitCompress());
  const auto width = static_cast<int>(picture.width);
  const auto height = static_cast<int>(picture.height);
  unsigned long size = tjBufSize(width, height, TJSAMP_420);
  std::string file(size, '\0');
  auto* room = reinterpret_cast<unsigned char*>(file.data());
  jpeg.check(tjCompress2(jpeg.handle.get(),
                         reinterpret_cast<const unsigned char*>(picture.pixels.data()), width, 0,
                         height, TJPF_RGBA, &room, &size, TJSAMP_420, 85, TJFLAG_NOREALLOC));
  return file.substr(0, size);
}

std::string encode_png(const Picture& picture) {
  Png png;
  png.width = static_cast<png_uint_32>(picture.width);
  png.height = static_cast<png_uint_32>(picture.height);
  png.format = PNG_FORMAT_RGBA;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string file(size, '\0');
  png.check(
      png_image_write_to_memory(&png, file.data(), &size, 0, picture.pixels.data(), 0, nullptr));
  return file.substr(0, size);
}

}  // namespace

Picture decode(std::span<const char> file) {
  const std::string_view text(file.data(), file.size());
  const Bytes bytes(reinterpret_cast<const unsigned char*>(file.data()), file.size());
  if (text.starts_with("\xFF\xD8\xFF")) return decode_jpeg(bytes);
  if (text.starts_with("\x89PNG")) return decode_png(bytes);
  throw std::runtime_error("this is neither a JPEG nor a PNG file");
}

std::string encode(const Picture& picture) {
  return picture.format == Format::Jpeg ? encode_jpeg(picture) : encode_png(picture);
}

}  // namespace pictures
