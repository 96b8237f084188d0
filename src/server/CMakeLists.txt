lockstep_library(http http PUBLIC lockstep_base PRIVATE Boost::headers)
# Its time goes to system calls, and optimising Asio takes long.
target_compile_options(lockstep_http PRIVATE -O1)
# Asio then takes its memory from operator new, where a test can make it fail.
target_compile_definitions(lockstep_http PRIVATE BOOST_ASIO_DISABLE_STD_ALIGNED_ALLOC)
# A connection frees its buffers as it closes. With Windows' completion ports, the system could still
# be using them, so Asio waits for sockets to be ready there too.
target_compile_definitions(lockstep_http PRIVATE BOOST_ASIO_DISABLE_IOCP)
set_target_properties(lockstep_http PROPERTIES EXCLUDE_FROM_ALL ON)  # the libraries do not need it

lockstep_library(server . WITH models ollama routes FUZZED PUBLIC lockstep_api)
file(GLOB page_files CONFIGURE_DEPENDS page/*.html page/*.css page/*.js page/*.svg)
page_libraries(library_files)
list(APPEND page_files ${library_files})
set(embed ${PROJECT_SOURCE_DIR}/cmake/EmbedPage.cmake)
add_custom_command(OUTPUT page_files.cpp DEPENDS ${page_files} ${embed} VERBATIM
                   COMMAND ${CMAKE_COMMAND} "-DFILES=${page_files}" -DOUTPUT=page_files.cpp -P ${embed})
target_sources(lockstep_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/page_files.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
