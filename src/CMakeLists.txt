# One library for each layer, in the order in which they may use each other.

set(json nlohmann_json::nlohmann_json)

lockstep_library(base base PUBLIC fmt::fmt Threads::Threads ${json})
lockstep_library(formats formats FUZZED PUBLIC lockstep_base)

if(LOCKSTEP_CORE_ONLY)
  return()
endif()

lockstep_library(hub formats/hub FUZZED PUBLIC lockstep_base PRIVATE CURL::libcurl OpenSSL::Crypto)
lockstep_library(tokenizer text/tokenizer FUZZED PUBLIC lockstep_formats
                 PRIVATE PkgConfig::pcre2 PkgConfig::utf8proc)
lockstep_library(jinja text/jinja FUZZED PUBLIC lockstep_base PRIVATE PkgConfig::utf8proc)
lockstep_library(chat text/chat FUZZED PUBLIC lockstep_formats PRIVATE lockstep_jinja)
