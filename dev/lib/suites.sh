# Runs suites of Go tests, shows their progress, and sums them up. Their output is kept in the folder $results.

# clock SECONDS prints a duration as minutes and seconds.
clock() { printf '%d:%02d' $(($1 / 60)) $(($1 % 60)); }

# say TEXT... prints a line after the time since the script began.
say() { printf '[%5s] %s\n' "$(clock "$SECONDS")" "$*"; }

# show_progress NAME reads the output of `go test -v`. It shows each package, each failed test, and each
# test that took ten seconds or more.
show_progress() {
  local line
  { grep --line-buffered -aE '^(ok|FAIL)[[:space:]]|^--- FAIL|^--- PASS: .* \([0-9]{2,}\.[0-9]+s\)' || true; } |
    while IFS= read -r line; do say "$1: ${line#--- }"; done
}

# suite NAME ARGUMENT... runs `go test`. It succeeds even if tests fail, so that the other suites run too.
# dev/lint runs go vet, which would otherwise analyse every dependency again for each set of build flags.
suite() {
  local name=$1 began=$SECONDS verdict=passed
  local log=$results/$name.log
  shift
  say "$name: started"
  if ! go test -v -vet=off -count=1 -timeout 40m "$@" 2>&1 | tee "$log" | show_progress "$name"; then
    verdict=FAILED
    grep -avE '^(=== |[[:space:]]*--- PASS)' "$log" || true
    # A build error, a panic or a timeout may name no test, and must still count as a failure.
    grep -aq '^--- FAIL' "$log" || echo "--- FAIL: $name" >>"$log"
  fi
  say "$name: $verdict in $(clock $((SECONDS - began)))"
  printf '  %-16s %5s  %s\n' "$name" "$(clock $((SECONDS - began)))" "$verdict" >>"$results/durations"
}

# in_background COMMAND... lets Ctrl-C reach the command, which the shell would otherwise shield from it.
in_background() {
  (
    trap - INT
    "$@"
  ) &
}

# tests_that OUTCOME lists the tests and subtests whose outcome was PASS, FAIL or SKIP.
tests_that() { cat "$results"/*.log | sed -nE "s/^[[:space:]]*--- $1: ([^ ]+).*/  \1/p"; }

# sum_up ends the output with the counts. It fails if a test failed, or if one was skipped with CI=true.
sum_up() {
  local passed failed skipped
  passed=$(($(tests_that PASS | wc -l)))
  failed=$(($(tests_that FAIL | wc -l)))
  skipped=$(($(tests_that SKIP | wc -l)))
  echo "Suites, in $(clock "$SECONDS") altogether:"
  cat "$results/durations"
  if [ "$failed" -gt 0 ]; then
    echo "Failed:"
    tests_that FAIL
  fi
  if [ "$skipped" -gt 0 ]; then
    echo "Skipped for want of a server or a program:"
    tests_that SKIP
  fi
  echo "$passed passed, $failed failed, $skipped skipped"
  [ "$failed" -eq 0 ] && { [ "$skipped" -eq 0 ] || [ "${CI:-}" != true ]; }
}
