# Tries the packages in trees that have nothing but a Debian's base, under Wine and under qemu. Each
# must give the ordinary build's bits, and resume a session that another has saved. Sourced by
# scripts/package.
# shellcheck shell=bash disable=SC2154

# tree_of RELEASE PACKAGES: makes the tree if need be, and puts fresh files in its /trial.
tree_of() {
  tree=$work/trees/$1
  if [[ ! -f $tree/is-whole ]]; then
    say "making a tree of Debian $1"
    rm -rf "$tree"
    mkdir -p "$tree"
    debootstrap --variant=minbase --include="$2" "$1" "$tree" >"$tree.log"
    touch "$tree/is-whole"
  fi
  rm -rf "$tree/trial"
  cp -r "$trial" "$tree/trial"
}

inside() {
  unshare --mount --pid --fork --mount-proc="$tree/proc" \
    env -i HOME=/trial PYTHONPATH=/trial/python /usr/sbin/chroot "$tree" /usr/bin/env -C /trial "$@"
}

on_host() { env -C "$trial" "$@"; }

# findings COMMAND...: what a program says, none of which may depend on the build or the system. The
# session that it resumes is the ordinary build's, and it must not compute that state again.
findings() {
  local model
  for model in caller encoders/bert.gguf; do
    "$@" audit "$model" --json | grep -o '"digest": "[0-9a-f]*"'
  done
  "$@" run caller "weather in Oslo" --seed 1 --max-tokens 40 --json | grep -o '"tokens": [^]]*]'
  "$@" run caller "and in Paris?" --seed 1 --max-tokens 40 --session saved.session --json |
    grep -oE '"tokens": [^]]*]|"cached_tokens": [0-9]+'
}

# expect WHAT COMMAND...
expect() {
  diff <(echo "$expected") <(findings "${@:2}") >&2 || {
    say "$1 differs from the ordinary build"
    return 1
  }
  say "$1 gives the ordinary build's bits"
}

check_wheel() {
  local wheel=("$dist"/lockstep*"$1"*.whl) ask answer
  python3 -m zipfile -e "${wheel[0]}" "$tree/trial/python"
  install "$tree"/trial/python/*.data/scripts/lockstep "$tree/trial/from-wheel"
  cp "$trial/saved.session" "$tree/trial"
  expect "the command of $(basename "${wheel[0]}")" inside ./from-wheel
  ask='import lockstep; answer = lockstep.Model("caller").chat("weather in Oslo", seed=1, max_tokens=40)
print("\"tokens\":", list(answer.tokens))'
  answer=$(inside python3 -c "$ask")
  grep -qxF "$answer" <<<"$expected"
  say "its module gives them too, in $(inside python3 --version)"
}

# A tree has no driver, so the most that the module can do there is to load and say so.
check_cuda() {
  tree_of bullseye ca-certificates
  local said
  said=$(inside "$program" run caller hello --device cuda 2>&1) || true
  grep -F 'there is no NVIDIA driver' <<<"$said" >/dev/null || {
    say "the CUDA module does not load: $said"
    return 1
  }
  say "the CUDA module loads, on Debian 11"
}

# run_suites EMULATOR NAME...: unit tests, built as the chosen target's package is.
run_suites() {
  local names=("${@:2}") launch
  read -ra launch <<<"$1"
  build_program "${names[@]/%/_tests}"
  if [[ $system == windows ]]; then names=("${names[@]/%/_tests.exe}"); else names=("${names[@]/%/_tests}"); fi
  printf '%s\n' "${names[@]/#/$folder/program/}" | GTEST_BRIEF=1 xargs -P "$(nproc)" -n 1 "${launch[@]}"
}

check_arm() {
  local qemu=(qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu)
  cp "$trial/first.session" "$trial/saved.session"
  expect "the Arm archive, under qemu," on_host "${qemu[@]}" "${program/x86_64/aarch64}"
  choose_target linux aarch64
  run_suites "${qemu[*]}" cpu media models sampling
}

check_windows() {
  install_packages openssl redis-server wine wine64
  use_python
  export WINEPREFIX=$work/wine WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml,winedbg.exe= LC_ALL=C.UTF-8
  wineboot --init &>/dev/null
  wineserver --kill || true
  wineserver --wait
  wineserver --persistent # or each program would wait for Wine to start
  wineboot &>/dev/null    # whose services would otherwise hold the first program's pipes open
  trap 'wineserver --kill' EXIT
  python -m zipfile -e "$dist/lockstep-$version-windows-x86_64.zip" "$trial"
  printf '#!/bin/sh\nexec wine "%s" "$@"\n' "$trial/lockstep-$version-windows-x86_64/lockstep.exe" \
    >"$trial/lockstep"
  chmod +x "$trial/lockstep"
  cp "$trial/first.session" "$trial/saved.session"
  expect "the Windows archive, under Wine," on_host ./lockstep
  LOCKSTEP_UNDER_WINE=1 LOCKSTEP_BUILD=$trial run_pytest -m 'not hub and not heavy' \
    tests/python/{cli/test_windows.py,formats/test_hub_without_links.py} \
    tests/python/server/test_server_{anthropic,clients,echo,embeddings,exactness,images,infill}.py \
    tests/python/server/test_server_{models,ollama,ollama_clients,openai,replies,schemas}.py \
    tests/python/server/test_server_{streams,tools,turns}.py
  choose_target windows x86_64
  # shellcheck disable=SC2046
  run_suites wine $(find tests/unit -mindepth 1 -maxdepth 1 ! -name cuda -printf '%f\n')
}

part_check() {
  local trial=$work/trial ordinary=$root/build/release/lockstep tree expected release archive
  install_packages debootstrap qemu-user libc6-arm64-cross
  [[ -f $root/build/release/build.ninja ]] || configure release
  build release lockstep
  rm -rf "$trial"
  mkdir -p "$trial"
  cp -r tests/fixtures/{caller,encoders} "$trial"
  for archive in "$dist"/*.tar.xz; do tar -C "$trial" -xf "$archive"; done
  on_host "$ordinary" run caller hello --seed 1 --max-tokens 40 --session first.session >/dev/null
  cp "$trial/first.session" "$trial/saved.session"
  expected=$(findings on_host "$ordinary")
  (($(grep -cE '"digest"|"tokens"|"cached_tokens": [1-9]' <<<"$expected") == 5))
  cp "$trial/first.session" "$trial/saved.session"

  local program=./lockstep-$version-linux-x86_64/lockstep
  tree_of bullseye ca-certificates
  expect "the archive, on Debian 11," inside "$program"
  for release in bookworm:cp311 trixie:abi3; do
    tree_of "${release%:*}" ca-certificates,python3,python3-numpy
    expect "the archive, on Debian ${release%:*}," inside "$program"
    check_wheel "${release#*:}"
  done
  if [[ -f $dist/lockstep-$version-linux-x86_64-cuda.tar.xz ]]; then check_cuda; fi
  if [[ -f $dist/lockstep-$version-linux-aarch64.tar.xz ]]; then (check_arm); fi
  if [[ -f $dist/lockstep-$version-windows-x86_64.zip ]]; then (check_windows); fi
}
