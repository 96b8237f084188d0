# What `cmake --install` and CPack deliver: the program, a shared library, and its headers.

include(CMakePackageConfigHelpers)

set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
add_library(lockstep_shared SHARED $<TARGET_OBJECTS:lockstep_api>)
target_link_libraries(lockstep_shared PRIVATE lockstep_engine lockstep_flags)
target_link_options(lockstep_shared PRIVATE -Wl,--version-script=${exports},--no-undefined)
target_include_directories(lockstep_shared INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(lockstep_shared INTERFACE cxx_std_20)
# C++ structures grow between releases, so each release has a library name of its own.
set_target_properties(lockstep_shared PROPERTIES OUTPUT_NAME lockstep EXPORT_NAME engine
                      VERSION ${PROJECT_VERSION} LINK_DEPENDS ${exports} LINKER_LANGUAGE CXX
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

set(config_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lockstep)
write_basic_package_version_file(lockstep-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS lockstep)
if(LOCKSTEP_CUDA)
  install(TARGETS lockstep_cuda DESTINATION ${CMAKE_INSTALL_LIBDIR}/lockstep)
endif()
install(TARGETS lockstep_shared EXPORT lockstep)
install(EXPORT lockstep NAMESPACE lockstep:: FILE lockstep-targets.cmake DESTINATION ${config_folder})
install(FILES cmake/lockstep-config.cmake ${PROJECT_BINARY_DIR}/lockstep-config-version.cmake
        DESTINATION ${config_folder})
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE TYPE DOC RENAME copyright)
install_page_licences(${CMAKE_INSTALL_DOCDIR})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT Lockstep)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Runs language models on CPUs, with the same bits on every path")
set(CPACK_PACKAGE_DESCRIPTION "The lockstep command, and the library for C and C++ with its headers.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
include(CPack)
