# shellcheck shell=bash
# Which files ./run gives to clang-tidy. It is sourced in the repository's root.
#
# Reading the headers takes most of clang-tidy's time, so all code is linted in the build's few
# large units. A file on its own also shows an include that it lacks, and an unused `using`.

sources() { find codecs examples include loader os python tests tools values -name "$1"; }

units_of_the_build() {
  sed -n 's/^ *"file": "\(.*\)",\?$/\1/p' build/compile_commands.json |
    grep -v -e /site-packages/ -e /build/generated/ | sort -u
}

# The sources that differ from a commit, and for each header that does, those that include it.
changed_sources() {
  local file
  { git diff --name-only --diff-filter=d "$1" && git ls-files --others --exclude-standard; } |
    while read -r file; do
      case $file in
        *.cc) echo "$file" ;;
        *.h | *.def) sources '*.cc' | xargs grep -lF "#include \"${file#include/}\"" ||
          sources '*.cc' | grep "^${file%/*}/" || sources '*.cc' ;;
      esac
    done | sort -u
}

# The 20 that were changed last.
recent_sources() {
  { git ls-files --others --exclude-standard && git diff --name-only HEAD &&
    git log --format= --name-only; } | grep -xFf <(sources '*.cc') | awk '!seen[$0]++ && ++n <= 20'
}

# tidy [OPTION...]: lints the files that stdin names.
tidy() {
  # The flags are GCC's, and libstdc++ 12 uses its own deprecated names. The build covers both.
  xargs -r -L 1 -P "$(nproc)" build/venv/bin/clang-tidy --quiet "$@" \
    --extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-deprecated-declarations
}
