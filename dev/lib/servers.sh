# Gives tests their real servers, through the variables that internal/testkit/testenv reads. It is sourced at the
# top of the checkout.

started=()

# offer_servers SERVICE... starts the services that are available, and finds the programs. A test that needs a missing
# one is skipped.
offer_servers() {
  local service cache=${BUFFERBRIDGE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/bufferbridge}
  for service; do
    dev/stack is-up "$service" || started+=("$service")
    dev/stack up "$service" || continue
    case $service in
    rocketmq)
      TEST_ROCKETMQ_JARS=$(jars_folder rocketmq)
      export TEST_ROCKETMQ=1 TEST_ROCKETMQ_JARS
      ;;
    rocketmq-secure) export TEST_ROCKETMQ_SECURE=$cache/stack/rocketmq-secure/cert.pem ;;
    rocketmq4) export TEST_ROCKETMQ4=$cache/stack/rocketmq4/cert.pem ;;
    rocketmq-fragile) export TEST_ROCKETMQ_FRAGILE=$cache/stack/rocketmq-fragile ;;
    kafka)
      TEST_KAFKA_JARS=$(jars_folder kafka)
      export TEST_KAFKA=$cache/stack/kafka/cert.pem TEST_KAFKA_JARS
      ;;
    postgres) export TEST_POSTGRES=postgres://bufferbridge@127.0.0.1:5433/ TEST_STACK=$PWD/dev/stack ;;
    zookeeper) export TEST_ZOOKEEPER=127.0.0.1:2181 ;;
    esac
  done
  TEST_REDIS_SERVER=$(dev/stack tool redis-server) || true
  TEST_TEMPORAL=$(dev/stack tool temporal) || true
  TEST_COMPOSE=$(dev/stack tool docker-compose) || true
  TEST_PROMTOOL=$(dev/stack tool promtool) || true
  TEST_PROMETHEUS=$(dev/stack tool prometheus) || true
  TEST_KUBECTL=$(dev/stack tool kubectl) || true
  TEST_NSQD=$(dev/stack tool nsqd) || true
  TEST_NSQLOOKUPD=$(dev/stack tool nsqlookupd) || true
  TEST_NGINX=$(dev/stack tool nginx) || true
  TEST_CHROMIUM=${TEST_CHROMIUM:-$(command -v chromium || command -v google-chrome)} || true
  TEST_KCAT=${TEST_KCAT:-$(command -v kcat || command -v kafkacat)} || true
  TEST_STRACE=$(command -v strace) || true
  export TEST_REDIS_SERVER TEST_TEMPORAL TEST_COMPOSE TEST_PROMTOOL TEST_PROMETHEUS TEST_KUBECTL
  export TEST_NSQD TEST_NSQLOOKUPD TEST_NGINX TEST_CHROMIUM TEST_KCAT TEST_STRACE
}

# jars_folder SERVER prints where dev/stack keeps a server's jars, which have its Java clients too.
jars_folder() (
  here=$PWD/dev
  # shellcheck source=dev/lib/tools.sh
  . dev/lib/tools.sh
  jars_of "$1"
)

# require_servers SERVICE... is like offer_servers, for a run that would mean nothing with parts skipped. Such a run is
# long enough to gain from Java's full JIT compiler.
require_servers() {
  export STACK_JAVA_OPTIONS=${STACK_JAVA_OPTIONS:--XX:TieredStopAtLevel=4}
  offer_servers "$@"
  export TEST_NO_SKIP=1
}

# leave_servers stops the services that were not running before.
leave_servers() { [ ${#started[@]} -eq 0 ] || dev/stack down "${started[@]}"; }
