// The pictures that `run --image` names.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "lockstep/image.h"

namespace lockstep::cli {

// "-" is standard input.
std::vector<Image> read_pictures(std::span<const std::string> paths);

}  // namespace lockstep::cli
