#include "lockstep/image.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>
#include <utility>

#include "base/encoding/base64.h"
#include "base/error.h"
#include "base/file.h"
#include "base/lazy.h"
#include "media/decoding/codecs.h"
#include "media/decoding/decode.h"

namespace lockstep {
namespace {

// Stored state is keyed by this, so it never changes: the width and the height, each as eight
// little-endian bytes, and then the pixels.
std::string hash_of_pixels(const Pixels& pixels) {
  std::array<uint8_t, 16> header{};
  for (size_t i = 0; i < 8; ++i) {
    header[i] = static_cast<uint8_t>(pixels.size.width >> (8 * i));
    header[8 + i] = static_cast<uint8_t>(pixels.size.height >> (8 * i));
  }
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  std::array<uint8_t, 32> digest{};
  if (!context || EVP_DigestInit(context.get(), EVP_sha256()) != 1 ||
      EVP_DigestUpdate(context.get(), header.data(), header.size()) != 1 ||
      EVP_DigestUpdate(context.get(), pixels.rgb.data(), pixels.rgb.size()) != 1 ||
      EVP_DigestFinal_ex(context.get(), digest.data(), nullptr) != 1) {
    fail(ErrorKind::kSystem, "OpenSSL cannot compute an image's SHA-256");
  }
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace

// It holds either a file or pixels. Pixels become a PNG only if a file is asked for.
struct Image::Parts {
  ImageSize size;
  std::string hash;
  std::string file;
  Pixels pixels;
  Lazy<std::string> png;
};

Image Image::from_bytes(std::string file_bytes) {
  const Pixels decoded = decode_image(file_bytes);
  auto parts = std::make_shared<Parts>();
  parts->size = decoded.size;
  parts->hash = hash_of_pixels(decoded);
  parts->file = std::move(file_bytes);
  return Image(std::move(parts));
}

Image Image::from_file(const std::string& path) {
  const File file(path, Open::kRead);
  const size_t size = file.size();
  with_subject(path, [&] { require_image_bytes(size); });
  // A pipe has no size, so the reading is bounded too.
  std::string bytes = file.read_all(kMaxImageBytes);
  refuse_lfs_pointer(path, bytes);
  return with_subject(path, [&] { return from_bytes(std::move(bytes)); });
}

Image Image::from_pixels(size_t width, size_t height, std::span<const uint8_t> rgb) {
  if (width == 0 || height == 0) {
    fail(ErrorKind::kInvalidArgument, "an image needs at least one pixel, but this is {} by {}",
         width, height);
  }
  require_image_size({width, height}, kMaxImagePixels);
  if (rgb.size() != width * height * kChannels) {
    fail(ErrorKind::kInvalidArgument, "an RGB image of {} by {} has {} bytes, but {} were given",
         width, height, width * height * kChannels, rgb.size());
  }
  auto parts = std::make_shared<Parts>();
  parts->size = {width, height};
  parts->pixels = {parts->size, {rgb.begin(), rgb.end()}};
  parts->hash = hash_of_pixels(parts->pixels);
  return Image(std::move(parts));
}

size_t Image::width() const { return parts_->size.width; }

size_t Image::height() const { return parts_->size.height; }

const std::string& Image::hash() const { return parts_->hash; }

std::vector<uint8_t> Image::pixels() const {
  if (parts_->file.empty()) return parts_->pixels.rgb;
  return decode_image(parts_->file).rgb;
}

std::string_view Image::file_bytes() const {
  if (!parts_->file.empty()) return parts_->file;
  const std::string& png = parts_->png.get([&] { return encode_png(parts_->pixels); });
  with_subject("as a PNG file", [&] { require_image_bytes(png.size()); });
  return png;
}

std::string Image::data_url() const {
  const std::string_view file = file_bytes();
  return fmt::format("data:{};base64,", image_media_type(file)) + to_base64(file);
}

}  // namespace lockstep
