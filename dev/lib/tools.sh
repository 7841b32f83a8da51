# Finds or installs the programs that development needs.

# tool NAME prints the path of a program: the cached one, else the one on PATH, else a new install.
tool() {
  local name=$1 package source=conda
  case $name in
  temporal) package=temporalio-cli ;;
  prometheus | promtool) package=prometheus source=debian ;; # conda-forge's package is older, and has no promtool
  nsqd | nsqlookupd | nsq_to_nsq | nsq_to_http) package=github.com/nsqio/nsq@v1.3.0 source=go ;;
  postgres) package=postgresql ;;
  kubectl) package=kubernetes-client ;;
  redis-server | docker-compose | nginx) package=$name ;;
  golangci-lint) package=golangci-lint=2.12 ;; # another release would report different findings
  *) die "no tool is named '$name'" ;;
  esac
  local prefix=$cache/tools/$name
  if [ ! -x "$prefix/bin/$name" ]; then
    [ "$name" != golangci-lint ] && command -v "$name" && return
    rm -rf "$prefix"
    "install_from_$source" "$name" "$package" "$prefix" >&2 || die "could not install $package"
  fi
  echo "$prefix/bin/$name"
}

install_from_conda() {
  local name=$1 package=$2 prefix=$3
  command -v micromamba >/dev/null || die "install $name, or micromamba so that it can be fetched from conda-forge"
  echo "installing $package from conda-forge"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$package"
}

# install_from_debian unpacks one program. Installing its package would start a service.
install_from_debian() {
  local name=$1 package=$2 prefix=$3
  command -v apt-get >/dev/null || die "install $name"
  echo "unpacking $name from Debian's $package"
  mkdir -p "$prefix/bin"
  (cd "$prefix" && apt-get download -qq "$package" &&
    dpkg-deb --fsys-tarfile ./*.deb | tar -x -C bin --strip-components 3 "./usr/bin/$name" && rm ./*.deb)
}

# install_from_go builds apps/NAME inside its module, as `go install` refuses a module with a replace directive.
install_from_go() {
  local name=$1 package=$2 prefix=$3
  echo "building $name from $package"
  mkdir -p "$prefix/bin"
  go -C "$prefix" mod download "$package" &&
    go -C "$(go env GOMODCACHE)/$package" build -o "$prefix/bin/$name" "./apps/$name"
}

# make_certificate FOLDER writes cert.pem and key.pem for localhost, unless they are there.
make_certificate() {
  mkdir -p "$1"
  [ -f "$1/cert.pem" ] || openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=localhost \
    -addext subjectAltName=DNS:localhost,IP:127.0.0.1 -keyout "$1/key.pem" -out "$1/cert.pem" 2>/dev/null
}

# jars_of SERVER prints the folder for the jars that dev/SERVER/pom.xml names.
jars_of() { echo "$cache/$1-$(sed -n "s|.*<$1.version>\(.*\)</$1.version>.*|\1|p" "$here/$1/pom.xml")"; }

install_jars() {
  local jars
  jars=$(jars_of "$1")
  command -v java >/dev/null || die "$1 needs Java 17: install a JDK"
  [ -d "$jars" ] && return
  command -v mvn >/dev/null || die "the jars of $1 are fetched with Maven: install mvn"
  echo "installing ${jars##*/} from Maven Central" >&2
  mvn --batch-mode --quiet --file "$here/$1/pom.xml" dependency:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$jars.partial" >&2 || die "could not install ${jars##*/}"
  mv "$jars.partial" "$jars"
}
