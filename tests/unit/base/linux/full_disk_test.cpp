#include <gtest/gtest.h>

#include "base/atomic_file.h"
#include "support/errors.h"

namespace lockstep {
namespace {

TEST(Files, AFullDiskIsReported) {
  EXPECT_TRUE(
      raises(ErrorKind::kSystem, "No space left", [] { AtomicFile("/dev/full").write("x"); }));
}

}  // namespace
}  // namespace lockstep
