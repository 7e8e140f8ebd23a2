# shellcheck shell=bash
# How ./run installs what it needs, on Debian and Ubuntu. It is sourced in the repository's root.

is_installed() { [[ $(dpkg-query -W -f='${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]; }

apt_as_root() {
  local sudo=()
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@"
}

# Whether apt has a package of this very name. A name that another package provides does not count.
apt_offers() {
  command -v dpkg-query >/dev/null || return 1
  is_installed "$1" && return
  [[ $(apt-get indextargets) ]] || apt_as_root update
  LC_ALL=C apt-cache policy "$1" | grep 'Candidate: [0-9]' >/dev/null
}

need_packages() {
  local missing=() package
  if ! command -v dpkg-query >/dev/null; then
    echo "This system has no apt, so install these packages' equivalents yourself: $*" >&2
    return
  fi
  for package in "$@"; do
    is_installed "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing system packages$( ((EUID == 0)) || echo ' with sudo'): ${missing[*]}"
  apt_as_root update
  apt_as_root install -y --no-install-recommends "${missing[@]}"
}

packages_in() { awk '/^[a-z]/ {print $2}' "$1"; }

need_libraries() {
  local required optional=() package
  mapfile -t required < <(packages_in cmake/libraries.txt)
  need_packages g++ cmake make ninja-build ccache "${required[@]}"
  for package in $(packages_in cmake/optional_libraries.txt); do
    if apt_offers "$package"; then optional+=("$package"); fi
  done
  need_packages "${optional[@]}"
  need_laszip
}

# Debian 12 lacks it.
need_laszip() {
  local prefix=$PWD/build/laszip
  export CMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH:+$CMAKE_PREFIX_PATH:}$prefix
  if [[ -f $prefix/lib/liblaszip.so ]] || is_installed liblaszip-dev; then return; fi
  command -v micromamba >/dev/null || return 0
  echo "Installing LASzip from conda-forge into $prefix"
  micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge --no-deps laszip=3.4.3
}

# Ubuntu's Chromium is a snap, which we leave to the user.
need_browser() {
  if apt_offers chromium && apt_offers chromium-driver; then
    need_packages chromium chromium-driver
  elif ! command -v chromedriver >/dev/null; then
    echo "apt offers no Chromium here, so the tests of the report's page will be skipped." \
      "To run them, put chromedriver, and chromium or google-chrome, on the path."
  fi
}

need_test_packages() {
  need_libraries
  need_packages ca-certificates fuse3 git iproute2 libfuse3-dev libgmock-dev libgtest-dev openssl \
    python3-dev python3-venv
}

# need_python NAME VENV: installs requirements/NAME.txt.
need_python() {
  local stamp
  stamp=$(cat requirements/*.txt | sha256sum)
  [[ -f $2/$1.stamp && $(<"$2/$1.stamp") == "$stamp" ]] && return
  need_packages ca-certificates python3-dev python3-venv
  echo "Installing the Python packages of requirements/$1.txt into $2"
  [[ -x $2/bin/pip ]] || python3 -m venv "$2"
  # Few of their modules are ever imported, and Python compiles those then.
  "$2/bin/pip" install --quiet --no-compile -r "requirements/$1.txt"
  echo "$stamp" >"$2/$1.stamp"
}
