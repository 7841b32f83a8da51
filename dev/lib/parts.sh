# Runs a long suite one test or benchmark at a time, and keeps each one's output. So a run that was cut off goes on where it stopped.

# code_digest changes with the code, and not with the docs.
code_digest() {
  git ls-files --cached --others --exclude-standard -- '*.go' '*.java' '*go.mod' '*go.sum' dev internal/status/web |
    sort | git hash-object --stdin-paths | git hash-object --stdin | cut -c1-12
}

# in_parts FOLDER KIND ARGUMENT... runs each Test or Benchmark of a package that has not yet passed with this code and these
# arguments. It prints the figures of all, and fails if any has failed. It sets `kept` to the folder that has their output.
in_parts() {
  local folder=$1 kind=$2 part parts select failed=()
  shift 2
  kept=${BUFFERBRIDGE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/bufferbridge}/runs
  kept+=/${folder##*/}-$(code_digest)-$(echo "$*" | git hash-object --stdin | cut -c1-4)
  mkdir -p "$kept"
  echo "The output of each part is kept in $kept. Remove that folder to start afresh."

  export TEST_BINARIES=$kept/binaries
  go build -tags slim -ldflags '-s -w' -o "$TEST_BINARIES/bufferbridge-slim" .
  go build -ldflags '-s -w' -o "$TEST_BINARIES/bufferbridge" .
  parts=$(go test -C "$folder" -list "^$kind" | grep "^$kind")
  for part in $parts; do
    [ -e "$kept/$part.passed" ] && continue
    select=(-run "^$part\$")
    [ "$kind" = Benchmark ] && select=(-run '^$' -bench "^$part\$")
    if go test -C "$folder" "${select[@]}" "$@" 2>&1 | tee "$kept/$part.log" | without_chatter; then
      touch "$kept/$part.passed"
    else
      failed+=("$part")
    fi
  done
  rm -r "$TEST_BINARIES"

  echo "The figures of all parts:"
  for part in $parts; do
    sed -n '/^MEASURE/,/^$/p' "$kept/$part.log" | grep -vE '^(MEASURE|ok|FAIL|exit status|$)' || true
  done
  [ ${#failed[@]} -eq 0 ] && return
  echo "Failed, and tried again by the next run: ${failed[*]}"
  return 1
}

without_chatter() { grep --line-buffered -avE '^=== (RUN|PAUSE|CONT|NAME)'; }
