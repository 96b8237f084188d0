lockstep_library(cpu . WITH scalar PUBLIC lockstep_backend)
file(GLOB tuned CONFIGURE_DEPENDS tuned/*.cpp)
# Converting weights at load is plain loops, which g++ vectorises only at this level.
set_source_files_properties(panels.cpp PROPERTIES COMPILE_OPTIONS -O3)

# tuned_kernels(ISA flags...): the tuned kernels, compiled for one instruction set.
function(tuned_kernels isa)
  add_library(lockstep_${isa} OBJECT ${tuned})
  set_target_properties(lockstep_${isa} PROPERTIES UNITY_BUILD OFF)
  target_compile_definitions(lockstep_${isa} PRIVATE LOCKSTEP_ISA=${isa} HWY_COMPILE_ONLY_STATIC
                             HWY_DISABLE_PCLMUL_AES HWY_IS_DEBUG_BUILD=0)
  if(LOCKSTEP_SANITIZE OR LOCKSTEP_THREAD_SANITIZE)
    target_compile_definitions(lockstep_${isa} PRIVATE LOCKSTEP_SANITIZE)
  endif()
  target_compile_options(lockstep_${isa} PRIVATE ${ARGN} $<$<NOT:$<CONFIG:Release>>:-O2>)
  target_link_libraries(lockstep_${isa} PRIVATE lockstep_base hwy::headers)
  target_sources(lockstep_cpu PRIVATE $<TARGET_OBJECTS:lockstep_${isa}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  tuned_kernels(avx2 -march=haswell -mtune=znver3)
  # A sanitizer sees only what runs, so its build leaves out kernels that this CPU cannot run.
  set(has_avx512 ON)
  if(LOCKSTEP_SANITIZE OR LOCKSTEP_THREAD_SANITIZE)
    file(STRINGS /proc/cpuinfo has_avx512 REGEX avx512_vnni LIMIT_COUNT 1)
  endif()
  # The AVX-VNNI kernels make the accesses of the AVX2 ones, so a sanitizer has nothing new to see.
  if(LOCKSTEP_SANITIZE OR LOCKSTEP_THREAD_SANITIZE)
    target_compile_definitions(lockstep_cpu PRIVATE LOCKSTEP_WITHOUT_AVXVNNI)
  else()
    tuned_kernels(avxvnni -march=haswell -mavxvnni -mtune=alderlake)
  endif()
  if(has_avx512)
    tuned_kernels(avx512 -march=cascadelake -mtune=icelake-server)
  else()
    target_compile_definitions(lockstep_cpu PRIVATE LOCKSTEP_WITHOUT_AVX512)
  endif()
elseif(APPLE)
  tuned_kernels(neon)  # every Apple M has the extensions below
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # Highway marks its NEON functions as needing the crypto extension; none that we call uses it.
  tuned_kernels(neon -march=armv8.2-a+dotprod+crypto)
endif()
