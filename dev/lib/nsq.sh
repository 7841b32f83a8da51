# Runs NSQ, built from its Go module.

up_nsq() {
  local nsqd nsqlookupd
  nsqd=$(tool nsqd)
  nsqlookupd=$(tool nsqlookupd)
  launch nsq lookupd 4160 'HTTP: listening' \
    "$nsqlookupd" --tcp-address 127.0.0.1:4160 --http-address 127.0.0.1:4161 --broadcast-address 127.0.0.1
  launch nsq nsqd 4150 'peer info' \
    "$nsqd" --tcp-address 127.0.0.1:4150 --http-address 127.0.0.1:4151 --https-address '' --broadcast-address 127.0.0.1 \
    --lookupd-tcp-address 127.0.0.1:4160 --data-path "$state/nsq" --mem-queue-size 0
}

create_nsq_topic() {
  [ $# -eq 1 ] || [ $# -eq 2 ] || usage
  alive "$state/nsq/nsqd.pid" || die "NSQ is not running; start it with: dev/stack up nsq"
  local post=(curl --silent --show-error --fail --noproxy '*' --request POST --get --data-urlencode "topic=$1")
  "${post[@]}" http://127.0.0.1:4151/topic/create || die "could not create topic $1"
  [ $# -eq 1 ] || "${post[@]}" --data-urlencode "channel=$2" http://127.0.0.1:4151/channel/create || die "could not create channel $2"
  echo "topic $1 is ready"
}
