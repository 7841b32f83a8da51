# Finds or installs the programs that development needs.

# tool NAME prints the path of a program: the cached one, else the one on PATH, else a new install.
tool() {
  local name=$1 package
  case $name in
  temporal) package=temporalio-cli ;;
  redis-server | docker-compose) package=$name ;;
  golangci-lint) package=golangci-lint=2.12 ;; # another release would find other things
  *) die "no tool is named '$name'" ;;
  esac
  local prefix=$cache/tools/$name
  if [ ! -x "$prefix/bin/$name" ]; then
    [ "$name" != golangci-lint ] && command -v "$name" && return
    command -v micromamba >/dev/null || die "install $name, or micromamba so that it can be fetched from conda-forge"
    echo "installing $package from conda-forge" >&2
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$package" >&2 ||
      die "could not install $package"
  fi
  echo "$prefix/bin/$name"
}
