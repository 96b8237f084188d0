# Compilers for Windows and macOS. PyPI's ziglang has clang and libc++ with the headers of both
# systems. Sourced by scripts/package and scripts/test.
# shellcheck shell=bash

zig_version=0.15.2

# zig_wrapper TOOL TARGET. Unlike clang, zig turns on debugging data and UBSan unless it is told not
# to, and it reads -mtune as -march, which would allow instructions that the CPU may lack.
zig_wrapper() {
  echo '#!/usr/bin/env bash'
  if [[ $1 != c* ]]; then
    echo "exec '$zig_folder/zig' $1 \"\$@\""
    return
  fi
  cat <<END
words=()
for word; do
  case \$word in
    -mtune=*) words+=(-Xclang -tune-cpu -Xclang "\${word#*=}") ;;
    *) words+=("\$word") ;;
  esac
done
exec '$zig_folder/zig' $1 -target $2 -g0 -fno-sanitize=undefined "\${words[@]}"
END
}

# use_zig SYSTEM FOLDER: puts the tools for `windows` or `macos` in FOLDER, exports their names as
# CC, CXX, AR and RANLIB, and sets `cmake_target` to the options that tell CMake of the system.
use_zig() {
  local home=${XDG_CACHE_HOME:-$HOME/.cache}/lockstep/zig-$zig_version target tool
  if [[ ! -f $home/complete ]]; then
    say "installing ziglang $zig_version into $home"
    python3 -m venv --clear "$home/venv"
    "$home/venv/bin/pip" install --quiet --upgrade --target "$home" "ziglang==$zig_version"
    touch "$home/complete"
  fi
  zig_folder=$home/ziglang
  if [[ $1 == windows ]]; then
    target=x86_64-windows-gnu
    cmake_target=(-DCMAKE_SYSTEM_NAME=Windows -DCMAKE_SYSTEM_PROCESSOR=x86_64
      -DCMAKE_RC_COMPILER="$2/rc")
  else
    target=aarch64-macos.13.3
    cmake_target=(-DCMAKE_SYSTEM_NAME=Darwin -DCMAKE_SYSTEM_PROCESSOR=arm64
      -DCMAKE_INSTALL_NAME_TOOL=true)
  fi
  mkdir -p "$2"
  for tool in cc c++ ar ranlib rc; do
    zig_wrapper "$tool" "$target" >"$2/$tool.new"
    chmod +x "$2/$tool.new"
    # The compiler's cache knows a compiler by its time, so one that has not changed is left alone.
    if cmp -s "$2/$tool.new" "$2/$tool"; then rm "$2/$tool.new"; else mv "$2/$tool.new" "$2/$tool"; fi
  done
  export CC=$2/cc CXX=$2/c++ AR=$2/ar RANLIB=$2/ranlib
  cmake_target+=(-DCMAKE_AR="$AR" -DCMAKE_RANLIB="$RANLIB")
}
