# What scripts/run and scripts/test share: installing packages, and building. Sourced by both.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

say() { echo "lockstep: $*" >&2; }

# install_packages NAME...: installs those of the Debian packages that are missing.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "this is not Debian or Ubuntu, so make sure that you have the equivalents of: $*"
    return
  fi
  local name missing=() as_root=()
  for name in "$@"; do
    dpkg-query -W -f '${Status}\n' "$name" 2>/dev/null | grep -q 'ok installed' || missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  say "installing ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || {
      say "there is no sudo; as root, run: apt-get install ${missing[*]}"
      exit 1
    }
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq </dev/null >&2 || say "using the package lists at hand"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" </dev/null >&2
}

install_build_packages() {
  # Any flavour of libcurl will do, and they exclude each other.
  local curl=(libcurl4-openssl-dev)
  if pkg-config --exists libcurl 2>/dev/null; then curl=(); fi
  # Debian 12's default Boost is older than the 1.81 that it also has.
  local boost=libboost-dev
  if grep -qs '^VERSION_CODENAME=bookworm' /etc/os-release; then boost=libboost1.81-dev; fi
  install_packages ca-certificates cmake g++ ninja-build pkg-config libcli11-dev "${curl[@]}" \
    "$boost" libedit-dev libfmt-dev libhiredis-dev libhwy-dev libjpeg-dev libpcre2-dev \
    libpng-dev libssl-dev libutf8proc-dev libwebp-dev libxxhash-dev nlohmann-json3-dev \
    esbuild libjs-highlight.js libjs-katex node-markdown-it
}

# configure PRESET [OPTION...]: quiet unless it fails.
configure() {
  local log
  log=$(cd "$root" && cmake --preset "$@" 2>&1) || {
    echo "$log" >&2
    return 1
  }
}

# build PRESET [TARGET...]: quiet if there is nothing to do.
build() {
  local folder=$root/build/$1
  ninja -C "$folder" -j "$(nproc)" "${@:2}" </dev/null |
    sed -u -E '/^ninja: (Entering directory|no work to do)|Re-checking globbed/d' >&2
}
