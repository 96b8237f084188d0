// Running a test on every instruction set, and reporting those that the CPU lacks as skipped.
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "backend/cpu/isa.h"

namespace lockstep {

class IsaTest : public testing::TestWithParam<Isa> {
 protected:
  void SetUp() override {
    if (!cpu_supports(GetParam())) GTEST_SKIP() << "this CPU lacks " << name_of(GetParam());
    kernels = kernel_table(GetParam());
  }

  KernelTable kernels{};
};

inline std::string isa_test_name(const testing::TestParamInfo<Isa>& info) {
  return std::string(name_of(info.param));
}

}  // namespace lockstep

#if defined(__aarch64__)
#define LOCKSTEP_TUNED_ISAS Isa::kNeon
#else
#define LOCKSTEP_TUNED_ISAS Isa::kAvx2, Isa::kAvxVnni, Isa::kAvx512
#endif

#define LOCKSTEP_FOR_TUNED_ISAS(suite) \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::Values(LOCKSTEP_TUNED_ISAS), isa_test_name)
#define LOCKSTEP_FOR_EVERY_ISA(suite)                                                     \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::Values(Isa::kScalar, LOCKSTEP_TUNED_ISAS), \
                           isa_test_name)
