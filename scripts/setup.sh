# What the scripts share: installing packages, building, and running pytest. Sourced by each.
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

# On another distribution nothing is installed. This names what is missing, as its makers call it.
check_build_needs() {
  local missing=() name compiler=${CXX:-c++}
  for name in cmake ninja pkg-config "$compiler" esbuild; do
    command -v "$name" >/dev/null || missing+=("the program $name")
  done
  if command -v pkg-config >/dev/null; then
    for name in "fmt >= 9.1" "libcurl >= 7.88" "libcrypto >= 3.0" "libpcre2-8 >= 10.42" libutf8proc \
      "libxxhash >= 0.8" hiredis libedit "libjpeg >= 2.1" "libpng >= 1.6.39" "libwebp >= 1.2.4" \
      libwebpdemux "libhwy >= 1.0.3"; do
      pkg-config --exists "$name" || missing+=("the library $name, with its headers")
    done
  fi
  if command -v "$compiler" >/dev/null; then
    for name in boost/beast/version.hpp CLI/Version.hpp nlohmann/json_fwd.hpp; do
      "$compiler" -E -x c++ - <<<"#include <$name>" &>/dev/null || missing+=("the header $name")
    done
  fi
  ((${#missing[@]})) || return 0
  say "this is not Debian or Ubuntu, so install these with your own package manager:"
  printf '  %s\n' "${missing[@]}" >&2
  say "docs/installing.md also has the page's three scripts, and what a build can go without"
  exit 1
}

# Nobody has run this. Apple's own C++ library lacks parts of C++20 that are needed, so the compiler
# and the library are Homebrew's.
use_homebrew() {
  local formulae=(boost cli11 cmake esbuild fmt highway hiredis jpeg-turbo libedit libpng llvm ninja
    nlohmann-json node openssl@3 pcre2 pkgconf utf8proc webp xxhash) prefix
  say "macOS is untested"
  brew list --formula "${formulae[@]}" &>/dev/null || {
    say "first run: brew install ${formulae[*]}"
    say "and, for the chat page: npm install --global markdown-it katex @highlightjs/cdn-assets"
    exit 1
  }
  prefix=$(brew --prefix)
  export CXX=$prefix/opt/llvm/bin/clang++ CMAKE_PREFIX_PATH=$prefix:$prefix/opt/libedit
  export LDFLAGS="-L$prefix/opt/llvm/lib/c++ -L$prefix/opt/llvm/lib/unwind -lunwind"
}

install_build_packages() {
  if [[ $(uname -s) == Darwin ]]; then
    use_homebrew
    return
  fi
  if ! command -v dpkg-query >/dev/null; then
    # A folder that has been configured by hand has what it needs, perhaps less than all of these.
    [[ -f $root/build/release/build.ninja ]] || check_build_needs
    return
  fi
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
  ninja -C "$folder" -j "$(nproc 2>/dev/null || sysctl -n hw.ncpu)" "${@:2}" </dev/null |
    sed -u -E '/^ninja: (Entering directory|no work to do)|Re-checking globbed/d' >&2
}

# The environment holds PyTorch, which is large, so checkouts with the same requirements share one.
use_python() {
  local key venv lock
  key=$(cat tests/requirements{,-alone}.txt | sha256sum | cut -c 1-12)
  venv=${XDG_CACHE_HOME:-$HOME/.cache}/lockstep/venv-$key
  mkdir -p "$(dirname "$venv")"
  exec {lock}>"$venv.lock"
  flock "$lock"
  if [[ ! -f $venv/complete ]]; then
    say "installing tests/requirements.txt into $venv"
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet uv
    "$venv/bin/uv" pip install --quiet --python "$venv/bin/python" -r tests/requirements.txt
    "$venv/bin/uv" pip install --quiet --python "$venv/bin/python" --no-deps \
      -r tests/requirements-alone.txt
    touch "$venv/complete"
  fi
  exec {lock}>&-
  PATH=$venv/bin:$PATH
  # Without stored bytecode, each Python process compiles PyTorch and transformers again.
  unset PYTHONDONTWRITEBYTECODE
}

# run_pytest ARGUMENT...: a file stays on one worker, so that its servers and models load once.
run_pytest() {
  pytest -q --numprocesses "$(nproc)" --maxprocesses 4 --dist loadfile --durations 10 "$@"
}
