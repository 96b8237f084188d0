# Compiler flags for every target.

# The compiler may not fuse, reorder or approximate floating-point operations.
set(exact -ffp-contract=off -fno-fast-math -fno-math-errno)
set(warnings -Wall -Wextra -Wshadow -Wno-missing-field-initializers)

# The same objects serve the program, the shared library and the Python module.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(linking -fvisibility-inlines-hidden -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${exact};${warnings};${linking}>")

# Parsing the same headers again took most of a build, so each target is compiled as one file.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

if(LOCKSTEP_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

if(LOCKSTEP_THREAD_SANITIZE)
  # Files and text are only read once loaded, so those targets set UNSHARED and compile as usual.
  add_compile_options("$<$<NOT:$<BOOL:$<TARGET_PROPERTY:UNSHARED>>>:-fsanitize=thread;-O1;-g1>")
  add_link_options(-fsanitize=thread)
endif()

if(LOCKSTEP_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  set(LOCKSTEP_FUZZ ON)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()
