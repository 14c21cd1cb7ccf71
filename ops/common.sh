# Shared by the scripts in this folder. Source it.
set -euo pipefail
script=$(realpath "$0")
cd "$(dirname "${BASH_SOURCE[0]}")/.."
build=${ISOCACHE_BUILD_DIR:-$PWD/build}
envs=${ISOCACHE_ENVS_DIR:-$PWD/build/envs}
python=$envs/main/bin/python

step() { printf '\n==> [%d:%02d] %s\n' $((SECONDS / 60)) $((SECONDS % 60)) "$*"; }

# Prints the calling script's opening comment.
usage() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$script"
  exit "$1"
}

# ops/bench leaves this to Python.
[[ ${1:-} != @(-h|--help) || $script == */bench ]] || usage 0

# configure FOLDER [CMAKE_OPTION...]: keeps the generator of a folder that was configured by hand.
configure() {
  local generator=(-G Ninja)
  [[ -f $1/CMakeCache.txt ]] && generator=()
  cmake -S . -B "$1" "${generator[@]}" --log-level=WARNING -DISOCACHE_TESTS=ON "${@:2}"
}

# compile FOLDER [TARGET...]
compile() {
  local targets=()
  (($# > 1)) && targets=(--target "${@:2}")
  cmake --build "$1" --parallel "$(nproc)" "${targets[@]}"
}
