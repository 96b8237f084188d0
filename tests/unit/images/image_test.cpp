// The class Image and data URLs. The formats are compared with Pillow in tests/python/images.
#include "lockstep/image.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <stop_token>
#include <string>
#include <tuple>
#include <utility>

#include "base/cancellation.h"
#include "base/encoding/base64.h"
#include "base/encoding/percent.h"
#include "media/decoding/data_url.h"
#include "media/decoding/decode.h"
#include "support/errors.h"
#include "support/noise_pixels.h"
#include "support/temp_folder.h"

namespace lockstep {
namespace {

Image noise_image(size_t width = 13, size_t height = 9) {
  return Image::from_pixels(width, height, noise_pixels({width, height}).rgb);
}

testing::AssertionResult refuses_bytes(ErrorKind kind, std::string_view part, std::string bytes) {
  return raises(kind, part, [&] { Image::from_bytes(std::move(bytes)); });
}

TEST(Image, PixelsSurviveAFileAndADataUrl) {
  const Image image = noise_image();
  const TempFolder folder;
  EXPECT_TRUE(image.data_url().starts_with("data:image/png;base64,iVBOR"));
  for (const Image& copy :
       {image, Image::from_file(folder.write("a.jpg", image.file_bytes()).string()),
        image_from_data_url(image.data_url())}) {
    EXPECT_EQ(copy.width(), 13);
    EXPECT_EQ(copy.height(), 9);
    EXPECT_EQ(copy.pixels(), noise_pixels({13, 9}).rgb);
    EXPECT_EQ(copy.hash(), image.hash());
    EXPECT_EQ(copy.file_bytes(), image.file_bytes());
  }
}

TEST(Image, TheHashTellsOneBitAndTheShapeApart) {
  Pixels pixels = noise_pixels({13, 9});
  EXPECT_NE(Image::from_pixels(9, 13, pixels.rgb).hash(), noise_image().hash());
  pixels.rgb.back() ^= 1;
  EXPECT_NE(Image::from_pixels(13, 9, pixels.rgb).hash(), noise_image().hash());
}

TEST(Image, TheLongestSideSurvivesAFile) {
  const Image image = noise_image(kMaxImageSide, 1);
  EXPECT_EQ(Image::from_bytes(std::string(image.file_bytes())).hash(), image.hash());
}

TEST(Image, PixelsMustMatchTheirSize) {
  const auto refuses = [](ErrorKind kind, std::string_view part, size_t width, size_t height) {
    return raises(kind, part, [&] { Image::from_pixels(width, height, noise_pixels({2, 2}).rgb); });
  };
  EXPECT_TRUE(refuses(ErrorKind::kInvalidArgument, "has 18 bytes, but 12", 2, 3));
  EXPECT_TRUE(refuses(ErrorKind::kInvalidArgument, "at least one pixel", 0, 3));
  EXPECT_TRUE(refuses(ErrorKind::kLimit, "8193 by 8192", 8193, 8192));
  EXPECT_TRUE(refuses(ErrorKind::kLimit, "on a side", kMaxImageSide + 1, 1));
  EXPECT_TRUE(refuses(ErrorKind::kLimit, "limit", (size_t{1} << 63) + 2, 2));  // whose product is 4
}

TEST(Image, ThePixelLimitIsExact) {
  const Image image = noise_image();
  EXPECT_EQ(decode_image(image.file_bytes(), 117).size, (ImageSize{13, 9}));
  EXPECT_TRUE(raises(ErrorKind::kLimit, "13 by 9", [&] { decode_image(image.file_bytes(), 116); }));
}

TEST(Image, TheByteLimitIsExact) {
  std::string file(noise_image().file_bytes());
  file.resize(kMaxImageBytes);
  EXPECT_EQ(Image::from_bytes(file).hash(), noise_image().hash());
  EXPECT_TRUE(refuses_bytes(ErrorKind::kLimit, "32 MiB", file + ' '));
}

TEST(Image, EveryTruncationOfThePixelsIsCorrupt) {
  const std::string file(noise_image(4, 3).file_bytes());
  for (size_t size = 4; size < file.find("IEND") - 4; ++size) {
    EXPECT_TRUE(refuses_bytes(ErrorKind::kCorrupt, "truncated", file.substr(0, size))) << size;
  }
  EXPECT_TRUE(refuses_bytes(ErrorKind::kCorrupt, "empty", ""));
  EXPECT_TRUE(refuses_bytes(ErrorKind::kCorrupt, "JPEG", "\xFF\xD8\xFF\xE1"));
  EXPECT_TRUE(refuses_bytes(ErrorKind::kCorrupt, "WebP", "RIFF....WEBP"));
}

TEST(Image, OtherFormatsAreUnsupported) {
  EXPECT_TRUE(refuses_bytes(ErrorKind::kUnsupported, "HEIC is not", "....ftypheic"));
  EXPECT_TRUE(refuses_bytes(ErrorKind::kUnsupported, "SVG is not", "<?xml?>\n<svg/>"));
  EXPECT_TRUE(refuses_bytes(ErrorKind::kUnsupported, "starts with 'hello'", "hello"));
  EXPECT_TRUE(refuses_bytes(ErrorKind::kUnsupported, "expected a JPEG", "RIFF"));
}

TEST(Image, AFilesErrorsNameIt) {
  const TempFolder folder;
  const auto refuses = [](ErrorKind kind, const std::filesystem::path& path) {
    return raises(kind, path.string(), [&] { Image::from_file(path.string()); });
  };
  EXPECT_TRUE(refuses(ErrorKind::kNotFound, folder.path() / "missing.png"));
  EXPECT_TRUE(refuses(ErrorKind::kUnsupported, folder.write("a.gif", "GIF89a")));
  EXPECT_TRUE(refuses(ErrorKind::kCorrupt, folder.write("b.png", "version https://git-lfs")));
  const std::filesystem::path large = folder.write("large.png", "");
  std::filesystem::resize_file(large, kMaxImageBytes + 1);
  EXPECT_TRUE(refuses(ErrorKind::kLimit, large));
}

TEST(Image, DecodingEndsWhenItIsCancelled) {
  const std::string file(noise_image().file_bytes());
  std::stop_source source;
  const CancellationScope scope(source.get_token());
  std::ignore = source.request_stop();
  EXPECT_THROW(Image::from_bytes(file), Cancelled);
}

TEST(DataUrl, TakesWhatClientsReallySend) {
  // Junk after the picture gives each length of padding.
  for (const char* junk : {"", "?", "??"}) {
    const std::string file = std::string(noise_image().file_bytes()) + junk;
    const std::string plain = to_base64(file);
    std::string url_safe = plain.substr(0, plain.find('='));
    std::replace(url_safe.begin(), url_safe.end(), '+', '-');
    std::replace(url_safe.begin(), url_safe.end(), '/', '_');
    std::string wrapped;
    for (size_t i = 0; i < plain.size(); i += 76) wrapped += plain.substr(i, 76) + "\r\n";
    for (const std::string& text :
         {plain, url_safe, wrapped, "data:image/jpeg;base64," + plain, "data:;base64," + url_safe,
          " DATA:application/octet-stream;name=a.png;BASE64, " + wrapped,
          "data:image/png;base64," + percent_encoded(wrapped), "data:," + percent_encoded(file)}) {
      EXPECT_EQ(image_from_data_url(text).file_bytes(), file) << text;
      EXPECT_EQ(image_from_base64(text).file_bytes(), file) << text;
    }
  }
}

TEST(DataUrl, AnAddressIsRefused) {
  for (const char* url : {"https://example.invalid/a.png", "file:///a.png", "/a.png", "a.png"}) {
    EXPECT_TRUE(raises(ErrorKind::kUnsupported, "no URL or file is fetched", [&] {
      image_from_data_url(url);
    })) << url;
  }
  EXPECT_TRUE(raises(ErrorKind::kUnsupported, "has no data", [] { image_from_data_url(""); }));
  EXPECT_TRUE(raises(ErrorKind::kUnsupported, "as a data URL",
                     [] { image_from_base64("https://example.invalid/a.png"); }));
}

TEST(DataUrl, MalformedTextIsCorrupt) {
  for (const char* url : {"data:image/png;base64", "data:;base64,", "data:;base64,====",
                          "data:;base64,iVBOR", "data:;base64,iV=Rw0KG", "data:;base64,iV*Rw0KG"}) {
    EXPECT_TRUE(raises(ErrorKind::kCorrupt, "", [&] { image_from_data_url(url); })) << url;
  }
}

// The text is not base64, so decoding it would raise another error.
TEST(DataUrl, LongTextIsRefusedBeforeItIsDecoded) {
  const std::string url = "data:;base64," + std::string(kMaxImageBytes * 2, '*');
  EXPECT_TRUE(raises(ErrorKind::kLimit, "32 MiB", [&] { image_from_data_url(url); }));
  const std::string_view text = std::string_view(url).substr(13, kMaxImageBytes / 3 * 4 + 4);
  EXPECT_TRUE(raises(ErrorKind::kLimit, "32 MiB", [&] { image_from_base64(text); }));
}

}  // namespace
}  // namespace lockstep
