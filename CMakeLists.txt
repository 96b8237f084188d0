cmake_minimum_required(VERSION 3.25)
project(lockstep VERSION 0.1.0 LANGUAGES CXX)

option(LOCKSTEP_TESTS "Build the tests and benchmarks" OFF)
option(LOCKSTEP_SANITIZE "Build with ASan and UBSan; with clang, also build the fuzzers" OFF)
option(LOCKSTEP_THREAD_SANITIZE "Build what threads share with ThreadSanitizer" OFF)
option(LOCKSTEP_CORE_ONLY "Build only what computes logits, which needs no compiled library" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(cmake/Options.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(src)
if(LOCKSTEP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
