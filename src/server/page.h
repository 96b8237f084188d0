// The files of page/ and the libraries that they use, which the build puts into the program.
#pragma once

#include <span>
#include <string_view>

namespace lockstep::server {

struct PageFile {
  std::string_view name;
  std::string_view bytes;
};

std::span<const PageFile> page_files();

}  // namespace lockstep::server
