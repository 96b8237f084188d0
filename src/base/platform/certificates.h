// Where this system keeps the certificates that it trusts.
#pragma once

#include <string>

namespace lockstep {

// A packaged program brings its own TLS library, which knows no distribution's place for them.
// Empty if none of the usual files is there, as on Windows, whose own TLS is used.
std::string system_certificate_file();

}  // namespace lockstep
