# Runs Apache Kafka in KRaft mode from its jars on Maven Central.

# kafka_jvm HEAP sets $java, as jvm does for RocketMQ.
kafka_jvm() {
  local options
  read -ra options <<<"${STACK_JAVA_OPTIONS:--XX:TieredStopAtLevel=1}"
  java=(java "-Xmx$1" -XX:+UseSerialGC "${options[@]}" "-Dlog4j2.configurationFile=$here/kafka/log4j2.properties" -cp "$(jars_of kafka)/*")
}

up_kafka() {
  local home=$state/kafka
  install_jars kafka
  kafka_jvm 768m
  if [ ! -d "$home/data" ]; then
    make_certificate "$home"
    cat "$home/key.pem" "$home/cert.pem" >"$home/keystore.pem"
    sed "s|@HOME@|$home|g" "$here/kafka/server.properties" >"$home/server.properties"
    "${java[@]}" kafka.tools.StorageTool format --cluster-id BufferBridgeDevStack0w --config "$home/server.properties" \
      --add-scram 'SCRAM-SHA-256=[name=bridge,password=development-only]' \
      --add-scram 'SCRAM-SHA-512=[name=bridge,password=development-only]' >/dev/null
  fi
  launch kafka broker 9092 'Kafka Server started' "${java[@]}" kafka.Kafka "$home/server.properties"
}

create_kafka_topic() {
  [ $# -eq 1 ] || usage
  alive "$state/kafka/broker.pid" || die "Kafka is not running; start it with: dev/stack up kafka"
  kafka_jvm 128m
  "${java[@]}" org.apache.kafka.tools.TopicCommand --bootstrap-server 127.0.0.1:9092 --create --if-not-exists --partitions 4 --topic "$1" >/dev/null ||
    die "could not create topic $1"
  echo "topic $1 is ready"
}
