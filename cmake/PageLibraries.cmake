# The chat page's third-party scripts, which come from the system and are built into the program.

# page_libraries(RESULT): adds the rules that make those scripts, and sets RESULT to their paths.
function(page_libraries result)
  find_program(ESBUILD esbuild REQUIRED)
  set(folders share/nodejs share/javascript lib/node_modules)
  set(prefixes ${CMAKE_PREFIX_PATH} /usr/local /usr)
  set(search PATHS ${prefixes} PATH_SUFFIXES ${folders} NO_DEFAULT_PATH REQUIRED)
  find_file(MARKDOWN_IT_PACKAGE markdown-it/package.json ${search})
  find_file(KATEX_SCRIPT NAMES katex/katex.min.js katex/dist/katex.min.js ${search})
  find_file(HIGHLIGHT_SCRIPT NAMES highlight.js/highlight.min.js
                                   @highlightjs/cdn-assets/highlight.min.js ${search})

  # Debian 12's markdown-it has no build that a browser can load, so it is bundled from its sources.
  set(made ${CMAKE_CURRENT_BINARY_DIR}/page_libraries)
  cmake_path(GET MARKDOWN_IT_PACKAGE PARENT_PATH markdown_it)
  cmake_path(GET markdown_it PARENT_PATH modules)
  file(CONFIGURE OUTPUT ${made}/entry.js CONTENT [[
export { default as MarkdownIt } from "@markdown_it@";
export { default as katex } from "@KATEX_SCRIPT@";
]] @ONLY)
  # The page leaves host names to the browser, so it needs no punycode, whose package brings Node.js.
  file(CONFIGURE OUTPUT ${made}/nothing.js CONTENT "module.exports = {};\n")
  add_custom_command(
    OUTPUT ${made}/libraries.js VERBATIM
    DEPENDS ${made}/entry.js ${MARKDOWN_IT_PACKAGE} ${KATEX_SCRIPT}
    COMMAND ${CMAKE_COMMAND} -E env NODE_PATH=${modules} ${ESBUILD} ${made}/entry.js --bundle --minify
            --format=esm --target=es2020 --log-level=error --outfile=${made}/libraries.js
            --alias:punycode=${made}/nothing.js --alias:punycode.js=${made}/nothing.js)
  set(${result} ${made}/libraries.js ${HIGHLIGHT_SCRIPT} PARENT_SCOPE)
endfunction()

# install_page_licences(FOLDER): their licences ask that the notices go wherever the program does.
function(install_page_licences folder)
  foreach(package node-markdown-it libjs-katex libjs-highlight.js)
    install(FILES /usr/share/doc/${package}/copyright DESTINATION ${folder}/${package} OPTIONAL)
  endforeach()
endfunction()
