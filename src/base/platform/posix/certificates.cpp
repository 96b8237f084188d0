#include "base/platform/certificates.h"

#include <unistd.h>

namespace lockstep {

std::string system_certificate_file() {
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt",  // Debian, Ubuntu, Arch and NixOS
                           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora and RHEL
                           "/etc/pki/tls/certs/ca-bundle.crt",  // older relatives of those
                           "/etc/ssl/ca-bundle.pem",            // SUSE
                           "/etc/ssl/cert.pem"}) {              // Alpine and macOS
    if (::access(path, R_OK) == 0) return path;
  }
  return {};
}

}  // namespace lockstep
