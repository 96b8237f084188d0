#include "cli/commands/run/pictures.h"

#include "base/error.h"

namespace lockstep::cli {

std::vector<Image> read_pictures(std::span<const std::string> paths) {
  if (paths.size() > kMaxRequestImages)
    fail(ErrorKind::kLimit, "there are {} images; the limit is {}", paths.size(),
         kMaxRequestImages);
  std::vector<Image> images;
  for (const std::string& path : paths)
    images.push_back(Image::from_file(path == "-" ? "/dev/stdin" : path));
  return images;
}

}  // namespace lockstep::cli
