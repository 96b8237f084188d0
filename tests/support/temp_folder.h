// A folder that lasts as long as a test.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "base/file.h"

namespace lockstep {

class TempFolder : public TemporaryFolder {
 public:
  TempFolder() : TemporaryFolder("lockstep-") {}

  // Returns the file's path.
  std::filesystem::path write(std::string_view name, std::string_view bytes) const {
    std::ofstream(path() / name, std::ios::binary) << bytes;
    return path() / name;
  }
};

}  // namespace lockstep
