#include "engine/images/picture_cache.h"

#include <string>

#include "base/cancellation.h"
#include "media/decoding/data_url.h"
#include "state/store/entry.h"

namespace lockstep {

Image PictureCache::decode(std::string_view url, std::string_view salt) {
  throw_if_cancelled();
  const Digest content = sha256(url);
  const Digest key = sha256(std::string(content.begin(), content.end()).append(salt));
  std::unique_lock lock(mutex_);
  if (const Image* known = pictures_.find(key)) return *known;
  lock.unlock();
  Image image = image_from_data_url(url);
  lock.lock();
  pictures_.keep(key, image, image.file_bytes().size());
  return image;
}

}  // namespace lockstep
