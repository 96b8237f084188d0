#include "base/platform/cpu.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

namespace lockstep {

#if defined(__x86_64__)

namespace {

struct CpuidLeaf {
  explicit CpuidLeaf(unsigned leaf, unsigned part = 0) {
    __get_cpuid_count(leaf, part, &eax, &ebx, &ecx, &edx);
  }
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;  // and so they stay if the processor lacks the leaf
};

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// The kinds of register that the system saves when it switches threads.
unsigned saved_registers() {
  unsigned low = 0, high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

}  // namespace

// __builtin_cpu_supports() would need a runtime library that not every toolchain has.
CpuFeatures cpu_features() {
  constexpr unsigned kYmmRegisters = 0x06, kZmmRegisters = 0xE6, kZen5Family = 0x1A;
  const CpuidLeaf vendor(0), basic(1), extended(7), newer(7, 1);
  const unsigned saved = has_all(basic.ecx, bit_OSXSAVE) ? saved_registers() : 0;
  CpuFeatures has;
  has.avx2 = has_all(saved, kYmmRegisters) && has_all(basic.ecx, bit_AVX | bit_F16C | bit_FMA) &&
             has_all(extended.ebx, bit_AVX2 | bit_BMI2);
  has.avx512 = has.avx2 && has_all(saved, kZmmRegisters) && has_all(extended.ecx, bit_AVX512VNNI) &&
               has_all(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
  has.avx_vnni = has.avx2 && has_all(newer.eax, bit_AVXVNNI);
  has.bfloat_dots = has.avx512 && has_all(newer.eax, bit_AVX512BF16);
  has.is_zen5 = vendor.ebx == signature_AMD_ebx &&
                (basic.eax >> 8 & 0xF) + (basic.eax >> 20 & 0xFF) == kZen5Family;
  return has;
}

std::string cpu_name() {
  constexpr unsigned kFirstNameLeaf = 0x80000002;
  const CpuidLeaf parts[] = {CpuidLeaf(kFirstNameLeaf), CpuidLeaf(kFirstNameLeaf + 1),
                             CpuidLeaf(kFirstNameLeaf + 2)};
  std::string name(reinterpret_cast<const char*>(parts), sizeof parts);
  name.erase(name.find_last_not_of(std::string_view(" \0", 2)) + 1);
  name.erase(0, name.find_first_not_of(' '));
  return name.empty() ? "x86-64" : name;
}

#elif defined(__aarch64__) && defined(__linux__)

std::string cpu_name() { return "Arm64"; }
CpuFeatures cpu_features() { return {.dot_product = (::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0}; }

#elif defined(__aarch64__) && defined(__APPLE__)

std::string cpu_name() { return "Apple silicon"; }
CpuFeatures cpu_features() { return {.dot_product = true}; }  // as every Apple M has

#else

std::string cpu_name() { return "not known"; }
CpuFeatures cpu_features() { return {}; }

#endif

}  // namespace lockstep
