# For find_package(lockstep): defines the target lockstep::engine.
include(${CMAKE_CURRENT_LIST_DIR}/lockstep-targets.cmake)
