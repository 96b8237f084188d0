# The Python package's compiled part, built by `pip install .`.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core NB_SUPPRESS_WARNINGS core.cpp encoder.cpp images.cpp)
set_target_properties(nanobind-static PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(_core PRIVATE lockstep::engine)
target_link_options(_core PRIVATE -Wl,--exclude-libs,ALL)

install(TARGETS _core DESTINATION lockstep)
install(TARGETS lockstep DESTINATION ${SKBUILD_SCRIPTS_DIR})
install_page_licences(${SKBUILD_DATA_DIR}/${CMAKE_INSTALL_DOCDIR})
if(LOCKSTEP_CUDA)
  # The package and the command are installed apart, and each looks for the module near itself.
  install(TARGETS lockstep_cuda DESTINATION lockstep)
  install(TARGETS lockstep_cuda DESTINATION ${SKBUILD_DATA_DIR}/${CMAKE_INSTALL_LIBDIR}/lockstep)
endif()
