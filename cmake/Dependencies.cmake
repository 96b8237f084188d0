# Third-party libraries, all from the system. The minimum versions are Debian 12's.

find_package(Threads REQUIRED)

# host_headers(FOLDER TARGET): a library of portable headers, for a compiler with a C library of its
# own. They are linked into a folder apart, to keep the host's C library out of the include path. On
# a machine without the packages, CMAKE_PREFIX_PATH can name a copy of those headers.
function(host_headers name target)
  set(headers ${PROJECT_BINARY_DIR}/portable-headers)
  file(MAKE_DIRECTORY ${headers})
  find_file(${name}_FOLDER ${name} PATHS /usr/include /usr/local/include REQUIRED
            NO_SYSTEM_ENVIRONMENT_PATH)  # where fmt is a program
  file(CREATE_LINK ${${name}_FOLDER} ${headers}/${name} SYMBOLIC)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${headers})
endfunction()

if(LOCKSTEP_CORE_ONLY OR LOCKSTEP_OWN_SYSROOT)
  host_headers(hwy hwy::headers)
  host_headers(nlohmann nlohmann_json::nlohmann_json)
endif()
if(LOCKSTEP_CORE_ONLY)
  host_headers(fmt fmt::fmt)
  target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
  return()
endif()

find_package(fmt 9.1 REQUIRED)
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  target_compile_definitions(fmt::fmt INTERFACE FMT_DEPRECATED_HEAVY_CORE)  # keeps format() in core.h
endif()
find_package(OpenSSL 3.0 REQUIRED COMPONENTS Crypto)
find_package(CURL 7.88 REQUIRED)
find_package(PkgConfig REQUIRED)
if(LOCKSTEP_OWN_SYSROOT)
  host_headers(boost Boost::headers)
  host_headers(CLI CLI11::CLI11)
  # A static library does not bring the ones that it needs.
  if(NOT WIN32)
    target_link_libraries(CURL::libcurl INTERFACE OpenSSL::SSL)
  endif()
  list(APPEND PKG_CONFIG_EXECUTABLE --static)
else()
  find_package(nlohmann_json 3.11 REQUIRED)
  find_package(Boost 1.81 CONFIG REQUIRED)
  find_package(CLI11 2.1 REQUIRED)
  # Highway is used with a fixed target for each file, which takes its headers alone.
  pkg_check_modules(hwy REQUIRED libhwy>=1.0.3)
  add_library(hwy::headers INTERFACE IMPORTED)
  target_include_directories(hwy::headers INTERFACE ${hwy_INCLUDE_DIRS})
endif()
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.42)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash>=0.8)
pkg_check_modules(jpeg REQUIRED IMPORTED_TARGET libjpeg>=2.1)  # libjpeg-turbo
pkg_check_modules(png REQUIRED IMPORTED_TARGET libpng>=1.6.39)
pkg_check_modules(webp REQUIRED IMPORTED_TARGET libwebp>=1.2.4 libwebpdemux)
if(LOCKSTEP_REDIS)
  pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis>=0.14)
endif()
if(LOCKSTEP_LINE_EDITING)
  pkg_check_modules(libedit REQUIRED IMPORTED_TARGET libedit)
endif()
