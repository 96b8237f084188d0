# The Python package's compiled part, built by `pip install .`.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

# With `-C wheel.py-api=cp312`, the module keeps to the stable interface of Python 3.12 and later.
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS core.cpp encoder.cpp images.cpp)
target_link_libraries(_core PRIVATE lockstep::engine)
target_link_options(_core PRIVATE -Wl,--exclude-libs,ALL)

install(TARGETS _core DESTINATION lockstep)
install(TARGETS lockstep DESTINATION ${SKBUILD_SCRIPTS_DIR})
install_page_licences(${SKBUILD_DATA_DIR}/${CMAKE_INSTALL_DOCDIR})
if(LOCKSTEP_LICENCES)  # of the libraries that a package has inside it
  install(DIRECTORY ${LOCKSTEP_LICENCES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
endif()
if(LOCKSTEP_CUDA)
  # The package and the command are installed apart, and each looks for the module near itself.
  install(TARGETS lockstep_cuda DESTINATION lockstep)
  install(TARGETS lockstep_cuda DESTINATION ${SKBUILD_DATA_DIR}/${CMAKE_INSTALL_LIBDIR}/lockstep)
endif()
