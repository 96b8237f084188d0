# One library for each layer, in the order in which they may use each other.

set(json nlohmann_json::nlohmann_json)

list(TRANSFORM system_folders PREPEND platform/ OUTPUT_VARIABLE platform_folders)
lockstep_library(base base WITH platform ${platform_folders}
                 PUBLIC fmt::fmt Threads::Threads ${json} ${system_libraries})
if(WIN32)
  # windows.h takes many ordinary names, so it stays out of the file that the rest is joined into.
  file(GLOB windows_sources base/platform/windows/*.cpp)
  set_source_files_properties(${windows_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  # A resource in a library would not be linked, so every program gets the manifest as an object.
  add_library(lockstep_manifest OBJECT base/platform/windows/program.rc)
  target_sources(lockstep_base INTERFACE $<TARGET_OBJECTS:lockstep_manifest>)
endif()
target_compile_definitions(lockstep_base PRIVATE LOCKSTEP_LIBDIR="${CMAKE_INSTALL_LIBDIR}")
lockstep_library(numerics numerics PUBLIC lockstep_base)
set_source_files_properties(numerics/weight_rows.cpp PROPERTIES COMPILE_OPTIONS -O3)  # as panels.cpp
lockstep_library(backend backend WITH conformance reference PUBLIC lockstep_numerics)
add_subdirectory(backend/cpu)
add_subdirectory(backend/cuda)
lockstep_library(formats formats FUZZED PUBLIC lockstep_base)
lockstep_library(media media PUBLIC lockstep_numerics)
target_compile_options(lockstep_media PRIVATE -O3)  # so that resizing is vectorised
lockstep_library(state state PUBLIC lockstep_backend)
lockstep_library(layers layers PUBLIC lockstep_backend)
lockstep_library(models models WITH architectures loading parts vision FUZZED
                 PUBLIC lockstep_formats lockstep_layers lockstep_media lockstep_state)
lockstep_library(scheduling engine/scheduling PUBLIC lockstep_state)
lockstep_library(sampling engine/sampling PUBLIC lockstep_cpu)

if(LOCKSTEP_CORE_ONLY)
  return()
endif()

lockstep_library(encoding base/encoding FUZZED PUBLIC lockstep_base
                 PRIVATE CURL::libcurl OpenSSL::Crypto PkgConfig::utf8proc)
lockstep_library(hub formats/hub FUZZED PUBLIC lockstep_encoding lockstep_formats
                 PRIVATE CURL::libcurl OpenSSL::Crypto)
lockstep_library(images media/decoding FUZZED PUBLIC lockstep_encoding lockstep_media
                 PRIVATE OpenSSL::Crypto PkgConfig::jpeg PkgConfig::png PkgConfig::webp)
lockstep_library(tokenizer text/tokenizer WITH bpe loading patterns pieces stages FUZZED
                 PUBLIC lockstep_encoding lockstep_formats
                 PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc)
lockstep_library(jinja text/jinja WITH builtins evaluation parsing values FUZZED
                 PUBLIC lockstep_encoding PRIVATE PkgConfig::utf8proc)
lockstep_library(grammar text/grammar WITH automata matching rules schema FUZZED
                 PUBLIC lockstep_encoding PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc)
lockstep_library(reply text/reply WITH literals reading syntaxes FUZZED PUBLIC lockstep_grammar)
lockstep_library(chat text/chat FUZZED PUBLIC lockstep_formats lockstep_images lockstep_reply
                 PRIVATE lockstep_jinja)
set_target_properties(lockstep_formats lockstep_hub lockstep_tokenizer lockstep_jinja lockstep_chat
                      lockstep_grammar lockstep_reply PROPERTIES UNSHARED ON)
lockstep_library(drafting engine/drafting PUBLIC lockstep_models lockstep_sampling)
lockstep_library(store state/store FUZZED PUBLIC lockstep_images lockstep_state
                 PRIVATE CURL::libcurl OpenSSL::Crypto PkgConfig::xxhash)
if(LOCKSTEP_REDIS)
  target_link_libraries(lockstep_store PRIVATE PkgConfig::hiredis)
else()
  set_source_files_properties(state/store/redis_store.cpp PROPERTIES HEADER_FILE_ONLY ON)
  target_compile_definitions(lockstep_store PRIVATE LOCKSTEP_WITHOUT_REDIS)
endif()
lockstep_library(engine engine WITH archive encoding host images loading receipts requests
                 PUBLIC lockstep_cuda_backend lockstep_store lockstep_drafting lockstep_sampling
                 lockstep_scheduling lockstep_tokenizer lockstep_chat lockstep_hub
                 PRIVATE PkgConfig::xxhash)
lockstep_library(flags library/flags FUZZED PUBLIC lockstep_base)
lockstep_library(api library FUZZED PUBLIC lockstep_engine lockstep_flags)
target_compile_features(lockstep_api INTERFACE cxx_std_20)
add_library(lockstep::engine ALIAS lockstep_api)
add_subdirectory(server)
add_subdirectory(audit)

lockstep_library(input cli/input FUZZED PUBLIC lockstep_server)
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.cpp)
list(FILTER cli_sources EXCLUDE REGEX "/cli/(input/[^/]*|command.cpp)$")
# Parsing flags takes no time, and optimising CLI11 takes a lot.
add_library(lockstep_command STATIC cli/command.cpp)
target_compile_options(lockstep_command PRIVATE -O0)
target_link_libraries(lockstep_command PRIVATE lockstep_input lockstep_api CLI11::CLI11)
target_compile_definitions(lockstep_command PRIVATE LOCKSTEP_VERSION="${PROJECT_VERSION}")
set_target_properties(lockstep_command PROPERTIES EXCLUDE_FROM_ALL ON)
add_executable(lockstep ${cli_sources})
# The linker keeps the first copy of each template that it meets. So lockstep_base, which has the JSON
# parser and the string functions that it calls, comes before the libraries that are not optimised.
target_link_libraries(lockstep PRIVATE lockstep_base lockstep_input lockstep_http lockstep_api
                                       lockstep_audit lockstep_command PkgConfig::utf8proc)
if(LOCKSTEP_LINE_EDITING)
  target_link_libraries(lockstep PRIVATE PkgConfig::libedit)
  set_source_files_properties(cli/terminal/plain_line_reader.cpp PROPERTIES HEADER_FILE_ONLY ON)
else()
  set_source_files_properties(cli/terminal/libedit_line_reader.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()

if(LOCKSTEP_SANITIZE)
  # Optimising these under the sanitizers takes longer than their tests and fuzzers run without it.
  foreach(name formats models hub tokenizer jinja chat grammar reply drafting store engine flags api
               server http input)
    target_compile_options(lockstep_${name} PRIVATE -O0)
  endforeach()
  target_compile_options(lockstep PRIVATE -O0)
endif()
