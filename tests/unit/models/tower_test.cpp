// A tower's rows have one hash on every instruction set, however its work is cut into steps.
#include <gtest/gtest.h>

#include "backend/cpu/cpu_backend.h"
#include "support/each_isa.h"
#include "support/tower_hash.h"

namespace lockstep {
namespace {

using TowerRecordedHashes = IsaTest;
LOCKSTEP_FOR_EVERY_ISA(TowerRecordedHashes);

TEST_P(TowerRecordedHashes, AreReproducedWithStepsOfAnyLength) {
  const TinyTower viewer(make_cpu_backend(GetParam(), std::make_shared<ThreadPool>(2)));
  for (const size_t step_rows : {size_t{1}, size_t{13}, kTowerStepRows}) {
    const std::vector<float> rows = viewer.rows(step_rows);
    ASSERT_EQ(rows.size(), 3 * kTinyTileRows * viewer.tiny.shape.width);
    EXPECT_EQ(hash_of(rows), kTowerHash) << step_rows << " give 0x" << std::hex << hash_of(rows);
  }
}

}  // namespace
}  // namespace lockstep
