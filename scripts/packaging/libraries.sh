# Builds the static libraries that a package has inside it, from Debian's source packages, which
# carry Debian's security fixes. Sourced by scripts/package, which sets the compilers and `prefix`.
# shellcheck shell=bash disable=SC2154

# In the order in which they are built. Each has a function build_NAME, which runs in its folder.
libraries=(zlib openssl curl fmtlib pcre2 utf8proc xxhash hiredis libjpeg-turbo libpng1.6 libwebp
  ncurses libedit)
# A Windows console edits lines by itself.
not_for_windows=(ncurses libedit)

# fetch_from RELEASE NAME...: the system's own lists of packages are left alone. These come from the
# same mirrors.
fetch_from() {
  local lists=$sources/lists-$1 name
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$lists.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$lists" -o "Dir::Cache=$sources" -o APT::Sandbox::User="$(id -un)")
  mkdir -p "$lists/partial"
  # shellcheck disable=SC2016
  apt-get indextargets --format '$(ORIGIN) $(REPO_URI) $(RELEASE)' |
    sed -n 's|^Debian \(.*\)|deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] \1 main|p' |
    sed "s/ bookworm/ $1/" | sort -u >"$lists.list"
  "${apt[@]}" update
  for name in "${@:2}"; do
    mkdir -p "$sources/$name"
    (cd "$sources/$name" && "${apt[@]}" source --download-only "$name" >/dev/null)
  done
}

# Debian 12's hiredis does not run on Windows, so that one comes from Debian 13.
fetch_sources() {
  # shellcheck disable=SC2046
  fetch_from bookworm $(printf '%s\n' "${libraries[@]}" | grep -vx hiredis)
  fetch_from trixie hiredis
}

with_cmake() {
  cmake -B out -G Ninja "${cmake_target[@]}" -DCMAKE_INSTALL_PREFIX="$prefix" \
    -DCMAKE_INSTALL_LIBDIR:PATH=lib -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS_RELEASE="-O2 -DNDEBUG" \
    -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DBUILD_SHARED_LIBS=OFF -DBUILD_TESTING=OFF "$@"
  cmake --build out --target install
}

with_configure() {
  CFLAGS="$CFLAGS -O2 -fPIC" CPPFLAGS="-I$prefix/include" LDFLAGS="-L$prefix/lib" \
    ./configure --host="$triple" --prefix="$prefix" "$@"
}

build_zlib() {
  CFLAGS="$CFLAGS -O2 -fPIC" ./configure --static --prefix="$prefix"
  make -j "$(nproc)" install
}

# A distribution's openssl.cnf is written for its own version and modules, so it is not read.
build_openssl() {
  local -A platforms=([linux]=linux-$machine [windows]=mingw64 [macos]=darwin64-arm64)
  local extra=()
  if [[ $system == macos ]]; then extra=(-DOPENSSL_NO_APPLE_CRYPTO_RANDOM); fi # zig lacks its header
  ./Configure "${platforms[$system]}" --prefix="$prefix" --libdir=lib --openssldir=/etc/ssl -O2 -fPIC \
    no-shared no-module no-dso no-tests no-autoload-config no-engine no-legacy no-cmp no-cms no-ct \
    no-dtls no-srp no-ts no-ui-console "${extra[@]}"
  make -j "$(nproc)" build_libs
  make install_dev
}

build_curl() {
  local options=(-DCURL_USE_OPENSSL=ON)
  # Windows' own TLS knows the system's certificates.
  if [[ $system == windows ]]; then options=(-DCURL_USE_OPENSSL=OFF -DCURL_USE_SCHANNEL=ON); fi
  # zig has none of Apple's frameworks, and curl uses this one only for IPv6.
  if [[ $system == macos ]]; then
    options+=(-DENABLE_IPV6=OFF -D{COREFOUNDATION,SYSTEMCONFIGURATION}_FRAMEWORK=none)
  fi
  with_cmake "${options[@]}" -DHTTP_ONLY=ON -DBUILD_CURL_EXE=OFF -DCURL_ZLIB=OFF \
    -DCURL_CA_BUNDLE=none -DCURL_CA_PATH=none -DCURL_DISABLE_OPENSSL_AUTO_LOAD_CONFIG=ON \
    -DCURL_USE_LIBPSL=OFF -DCURL_USE_LIBSSH2=OFF -DUSE_LIBIDN2=OFF -DENABLE_MANUAL=OFF
}

build_fmtlib() { with_cmake -DFMT_DOC=OFF -DFMT_TEST=OFF; }

build_pcre2() {
  with_cmake -DPCRE2_SUPPORT_JIT=ON -DPCRE2_STATIC_PIC=ON -DPCRE2_BUILD_PCRE2GREP=OFF \
    -DPCRE2_BUILD_TESTS=OFF
}

build_utf8proc() { with_cmake; }
build_xxhash() { with_cmake -S cmake_unofficial -DXXHASH_BUILD_XXHSUM=OFF; }

build_hiredis() { with_cmake -DDISABLE_TESTS=ON -DENABLE_NUGET=OFF; }

build_libjpeg-turbo() {
  with_cmake -DENABLE_SHARED=OFF -DWITH_TURBOJPEG=OFF -DREQUIRE_SIMD=ON
  cp jpegint.h "$prefix/include" # as Debian does
}

build_libpng1.6() { with_cmake -DPNG_SHARED=OFF -DPNG_TESTS=OFF -DPNG_EXECUTABLES=OFF; }

build_libwebp() {
  with_cmake -DWEBP_BUILD_{ANIM_UTILS,CWEBP,DWEBP,GIF2WEBP,IMG2WEBP,VWEBP,WEBPINFO,WEBPMUX,EXTRAS}=OFF
}

# libedit needs only the part that reads the system's descriptions of terminals.
build_ncurses() {
  local speeds=short
  if [[ $system == macos ]]; then speeds=unsigned; fi # or it would need a header that zig lacks
  with_configure --with-ospeed="$speeds" --with-termlib --with-build-cc=cc --disable-db-install --enable-overwrite \
    --with-terminfo-dirs=/etc/terminfo:/lib/terminfo:/usr/share/terminfo \
    --with-default-terminfo-dir=/usr/share/terminfo \
    --without-{ada,cxx,cxx-binding,debug,manpages,progs,shared,tests}
  make -C include install
  make -C ncurses -j "$(nproc)" ../lib/libtinfo.a
  cp lib/libtinfo.a "$prefix/lib"
}

build_libedit() {
  with_configure --disable-shared --disable-examples
  make -j "$(nproc)" install
}

# A library is built again when Debian has changed its sources, or its function here has changed.
build_libraries() {
  local name description stamp log unpack
  for name in "${libraries[@]}"; do
    [[ $system == windows && " ${not_for_windows[*]} " == *" $name "* ]] && continue
    description=$(find "$sources/$name" -name '*.dsc' | sort -V | tail -n 1)
    stamp=$prefix/built/$name-$(cat "$description" <(declare -f "build_$name") | sha256sum | cut -c 1-12)
    [[ -f $stamp ]] && continue
    say "building $(basename "$description" .dsc) for $system on $machine"
    log=$folder/$name.log
    rm -rf "${folder:?}/$name"
    unpack=(dpkg-source --no-copy --no-check)
    if [[ $name == libedit ]]; then unpack+=(--skip-patches); fi # which make it need libbsd
    "${unpack[@]}" -x "$description" "$folder/$name" &>"$log"
    # A subshell in a condition would ignore `set -e`, so this one runs as a job.
    (
      cd "$folder/$name" || exit
      "build_$name"
    ) &>>"$log" &
    wait $! || {
      tail -n 30 "$log" >&2
      return 1
    }
    install -D -m 644 "$folder/$name/debian/copyright" "$licences/$name.txt"
    install -D /dev/null "$stamp"
    rm -rf "${folder:?}/$name"
  done
}
