// The pictures that messages have lately held. A conversation sends all of its pictures again at
// each turn, and hashing a data URL is far faster than decoding it.
#pragma once

#include <mutex>
#include <string_view>

#include "engine/images/recent_values.h"
#include "lockstep/image.h"

namespace lockstep {

// Any thread may use it.
class PictureCache {
 public:
  // Gives and raises what image_from_data_url() does. Callers with different salts share nothing,
  // so that none can learn from the time what another has sent.
  Image decode(std::string_view url, std::string_view salt);

 private:
  static constexpr size_t kMostFileBytes = size_t{128} << 20;
  static constexpr size_t kMostPictures = 4 * kMaxRequestImages;

  std::mutex mutex_;
  RecentValues<Image> pictures_{kMostFileBytes, kMostPictures};
};

}  // namespace lockstep
