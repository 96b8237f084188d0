# The CUDA kernels, compiled as plain C++ against this folder's gpu.h.

set(kernel_folder ${PROJECT_SOURCE_DIR}/src/backend/cuda/kernels)
file(GLOB kernels CONFIGURE_DEPENDS ${kernel_folder}/*.cu)
set(all_kernels "")
foreach(kernel ${kernels})
  string(APPEND all_kernels "#include \"${kernel}\"\n")
endforeach()
file(CONFIGURE OUTPUT kernels.cpp CONTENT "${all_kernels}")

# spoilt_kernel(NAME FROM TO): the kernel for few tokens, with a deliberate fault, as add_NAME().
function(spoilt_kernel name from to)
  set(source ${kernel_folder}/matmul_few.cu)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(FIND "${text}" "${from}" place)
  if(place EQUAL -1)
    message(FATAL_ERROR "${source} no longer has the code that ${name} spoils")
  endif()
  string(REPLACE "${from}" "${to}" text "${text}")
  string(REGEX REPLACE "void add_few_token_kernels.*" "" text "${text}")
  string(APPEND text "void add_${name}(KernelList& list) {
    add_kernel<MultiplyFewKernel<Q4_0Block<kPanelRows>>>(list, size_t(WeightType::kQ4_0));\n}\n}\n")
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "${text}" @ONLY)
endfunction()
spoilt_kernel(kernel_without_barrier "kRoundsAhead);\n      gpu::barrier();" "kRoundsAhead);")
spoilt_kernel(kernel_with_reordered_sum "own[n * kWarpThreads]" "own[(count - 1 - n) * kWarpThreads]")

set(generated kernels.cpp kernel_without_barrier.cpp kernel_with_reordered_sum.cpp)
list(TRANSFORM generated PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
add_library(emulator STATIC emulated_device.cpp fibers.cpp ${generated})
set_target_properties(emulator PROPERTIES UNITY_BUILD OFF)
target_include_directories(emulator PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(emulator PUBLIC lockstep_cuda_backend)
target_compile_options(emulator PRIVATE -O1)
# A GPU faults on an access that is not aligned, so this build does too.
set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS
    "-include;emulator/gpu.h;-fno-strict-aliasing;-fsanitize=alignment;-fsanitize-undefined-trap-on-error")

# tests/python/gpu puts this beside a copy of the program.
add_library(emulated_module MODULE module.cpp)
target_link_libraries(emulated_module PRIVATE emulator)
target_link_options(emulated_module PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(emulated_module PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
