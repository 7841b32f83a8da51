# Runs Apache RocketMQ from its jars on Maven Central.

# jvm SERVICE HEAP ROLE [JARS] sets $java to the command that runs one of RocketMQ's programs. Java's quick JIT compiler is
# enough for tests. $STACK_JAVA_OPTIONS can ask for the full compiler.
jvm() {
  local home=$state/$1 options
  read -ra options <<<"${STACK_JAVA_OPTIONS:--XX:TieredStopAtLevel=1}"
  java=(env "ROCKETMQ_HOME=$home" "RMQ_PROXY_HOME=$home" java "-Xmx$2" "-Duser.home=$home"
    -XX:+UseSerialGC "${options[@]}" -Djava.net.preferIPv4Stack=true
    --add-opens=java.base/java.nio=ALL-UNNAMED --add-opens=java.base/sun.nio.ch=ALL-UNNAMED
    --add-opens=java.base/java.lang=ALL-UNNAMED --add-opens=java.base/jdk.internal.ref=ALL-UNNAMED
    "-Drmq.logback.configurationFile=rmq.$3.logback.xml" -cp "$(jars_of "${4:-rocketmq}")/*")
}

# start_cluster SERVICE NAMESRV_PORT PROXY_PORT starts whichever of a cluster's name server, brokers and
# proxy is not running. Its folder in dev/rocketmq has a file for each broker, and names the same ports.
start_cluster() {
  local service=$1 namesrv=$2 proxy=$3 file port broker
  local registrations=$state/$service/logs/rocketmqlogs/namesrv.log
  local conf=$state/$service/conf fill_in="s|@HOME@|$state/$service|g"
  mkdir -p "$conf"
  printf 'bindAddress=127.0.0.1\nlistenPort=%s\n' "$namesrv" >"$conf/namesrv.properties"
  jvm "$service" 192m namesrv
  launch "$service" namesrv "$namesrv" 'boot success' \
    "${java[@]}" org.apache.rocketmq.namesrv.NamesrvStartup -c "$conf/namesrv.properties"

  jvm "$service" 768m broker
  for file in "$here/rocketmq/$service"/broker*.conf; do
    sed "$fill_in" "$here/rocketmq/broker.conf" "$file" >"$conf/${file##*/}"
    port=$(sed -n 's/^listenPort=//p' "$file")
    broker=$(basename "$file" .conf)
    alive "$state/$service/$broker.pid" && continue
    : >"$registrations" # The file may have a registration from before a kill.
    launch "$service" "$broker" "$port" 'boot success' \
      "${java[@]}" org.apache.rocketmq.broker.BrokerStartup -c "$conf/${file##*/}"
    # A broker may boot ten seconds before it registers, and a proxy that finds none exits.
    await "$state/$service/namesrv.pid" "$registrations" "new broker registered.*:$port]" ||
      die "the broker of $service on port $port did not register with its name server"
  done

  sed "$fill_in" "$here/rocketmq/$service/proxy.json" >"$conf/rmq-proxy.json"
  jvm "$service" 512m proxy
  launch "$service" proxy "$proxy" 'startup successfully' \
    "${java[@]}" org.apache.rocketmq.proxy.ProxyStartup -pm cluster -pc "$conf/rmq-proxy.json"
  warm_proxy "$proxy" || die "the proxy of $service does not answer on port $proxy"
}

# warm_proxy PORT sends a proxy an empty gRPC request, which is five zero bytes. A proxy loads its gRPC code at the first
# call. On a busy machine, that can take longer than a test's client waits.
warm_proxy() {
  printf '\0\0\0\0\0' |
    curl --silent --show-error --fail --noproxy '*' --max-time 60 --output /dev/null --http2-prior-knowledge \
      --header 'content-type: application/grpc' --header 'te: trailers' --header 'x-mq-client-id: stack' --data-binary @- \
      "http://127.0.0.1:$1/apache.rocketmq.v2.MessagingService/QueryRoute"
}

up_rocketmq() {
  install_jars rocketmq
  start_cluster rocketmq 9876 8081
  [ -e "$state/rocketmq/has-samples" ] && return
  local name
  for name in HIGH_PRIORITY LOW_PRIORITY; do
    create_topic "${name}_BUFFER"
    create_topic "${name}_TARGET"
    create_group "${name}_GROUP" "${name}_BUFFER"
    create_group "${name}_GROUP_TAIL" "${name}_TARGET" # for `bufferbridge tail`
  done
  touch "$state/rocketmq/has-samples"
}

up_rocketmq_secure() {
  install_jars rocketmq
  make_certificate "$state/rocketmq-secure"
  start_cluster rocketmq-secure 9976 8181
}

up_rocketmq_fragile() {
  install_jars rocketmq
  start_cluster rocketmq-fragile 10076 8281
}

# up_rocketmq4 starts a name server and a broker, which checks access keys. Both take TLS as well as plain connections.
up_rocketmq4() {
  local home=$state/rocketmq4 own=$here/rocketmq4 role
  install_jars rocketmq4
  make_certificate "$home"
  mkdir -p "$home/conf"
  for role in namesrv broker; do cp "$own/logback.xml" "$home/conf/logback_$role.xml"; done
  cp "$own/plain_acl.yml" "$home/conf"
  echo listenPort=10176 >"$home/conf/namesrv.properties"
  sed "s|@HOME@|$home|g" "$here/rocketmq/broker.conf" "$own/broker.conf" >"$home/conf/broker.conf"
  local on_loopback=(-Dtls.test.mode.enable=false "-Dtls.server.keyPath=$home/key.pem" "-Dtls.server.certPath=$home/cert.pem"
    --add-opens=java.base/java.net=ALL-UNNAMED "$own/Loopback.java")

  jvm rocketmq4 192m namesrv rocketmq4
  launch rocketmq4 namesrv 10176 'boot success' \
    "${java[@]}" "${on_loopback[@]}" org.apache.rocketmq.namesrv.NamesrvStartup -c "$home/conf/namesrv.properties"
  jvm rocketmq4 512m broker rocketmq4
  launch rocketmq4 broker 14911 'boot success' \
    "${java[@]}" "${on_loopback[@]}" org.apache.rocketmq.broker.BrokerStartup -c "$home/conf/broker.conf"
}

mqadmin() {
  alive "$state/rocketmq/broker.pid" || die "RocketMQ is not running; start it with: dev/stack up rocketmq"
  jvm rocketmq 128m tools
  "${java[@]}" org.apache.rocketmq.tools.command.MQAdminStartup "$@" -n 127.0.0.1:9876
}

# mqadmin exits 0 whatever happens, so success is read from what it prints.
expect_admin() {
  local want=$1 output
  shift
  output=$(mqadmin "$@" 2>&1) || true
  grep -q "$want" <<<"$output" || die "mqadmin $1 failed: $(head -n 5 <<<"$output")"
}

create_topic() {
  local type=NORMAL
  [ "${1:-}" = --fifo ] && type=FIFO && shift
  [ $# -eq 1 ] || usage
  expect_admin success updateTopic -b 127.0.0.1:10911 -t "$1" -r 4 -w 4 -a "+message.type=$type"
  echo "topic $1 is ready"
}

create_group() {
  local orderly=false
  [ "${1:-}" = --fifo ] && orderly=true && shift
  [ $# -eq 2 ] || usage
  # Resetting a group that has consumed would deliver everything again.
  local pinned=$state/rocketmq/groups/$1@$2
  expect_admin success updateSubGroup -b 127.0.0.1:10911 -g "$1" -r 16 -o "$orderly"
  if [ ! -e "$pinned" ]; then
    expect_admin broker-a resetOffsetByTime -g "$1" -t "$2" -s 0
    mkdir -p "${pinned%/*}"
    touch "$pinned"
  fi
  echo "group $1 is ready"
}
