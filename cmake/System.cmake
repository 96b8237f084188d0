# What differs between operating systems.

# system_folders: the folders of src/base/platform, and of tests/unit, that this system compiles.
if(WIN32)
  enable_language(RC)
  set(system_folders windows)
  set(system_libraries advapi32 api-ms-win-core-synch-l1-2-0 bcrypt crypt32 mswsock ws2_32)
  add_compile_definitions(_WIN32_WINNT=0x0a00 WIN32_LEAN_AND_MEAN NOMINMAX NOGDI CURL_STATICLIB
                          PCRE2_STATIC UTF8PROC_STATIC)
  # The limits on nesting assume Linux's 8 MiB of stack, which every thread then gets here too.
  add_link_options(-Wl,--stack,8388608)
  set(LOCKSTEP_LINE_EDITING OFF)  # the console does that
elseif(APPLE)
  set(system_folders posix macos)
else()
  set(system_folders posix linux)
  set(system_libraries ${CMAKE_DL_LIBS})
  add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-fno-semantic-interposition>)
endif()
