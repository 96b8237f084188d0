# The back end itself is plain C++. Only the module, which it loads at run time, needs CUDA.

# The program and the module share C++ types, so each checks that the other has the same sources.
file(GLOB_RECURSE shared_sources CONFIGURE_DEPENDS device.h arguments.h ../*views.h ../operations.h
     ../../numerics/kv_tile.h)
set(version ${PROJECT_VERSION})
foreach(source ${shared_sources})
  file(SHA256 ${source} hash)
  string(SHA256 version "${version}${hash}")
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${shared_sources})
set_source_files_properties(open_device.cpp module/device.cpp PROPERTIES
                            COMPILE_DEFINITIONS LOCKSTEP_CUDA_VERSION="${version}")

lockstep_library(cuda_backend . PUBLIC lockstep_cpu)

if(NOT LOCKSTEP_CUDA)
  return()
endif()
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cu)
add_library(lockstep_cuda MODULE ${kernels} module/device.cpp)
target_include_directories(lockstep_cuda PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_include_directories(lockstep_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
set_target_properties(lockstep_cuda PROPERTIES
                      UNITY_BUILD OFF CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Static
                      CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# nvcc may not fuse, and its division, square root and denormals follow IEEE 754.
set(flags --fmad=false --prec-div=true --prec-sqrt=true --ftz=false --expt-relaxed-constexpr)
target_compile_options(lockstep_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")

if(LOCKSTEP_CHECK_KERNELS)
  target_compile_options(lockstep_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-Xfatbin=-compress=false>)
  set_source_files_properties(kernels/matmul_few.cu kernels/matmul_tiles.cu kernels/attention.cu
                              kernels/int8_attention.cu PROPERTIES
                              COMPILE_OPTIONS -Xptxas=--warn-on-spills,--warning-as-error)
endif()
