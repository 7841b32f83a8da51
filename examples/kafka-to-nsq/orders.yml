# To run this:
#
#   dev/stack up kafka nsq
#   dev/stack topic --kafka orders-buffer
#   dev/stack topic --kafka orders-dead
#   dev/stack topic --nsq orders consumer
#   bufferbridge run -c examples/kafka-to-nsq/conf.yml
#   bufferbridge publish orders --count 1000 -c examples/kafka-to-nsq/conf.yml    # in a second terminal
source:
  type: kafka
  address: 127.0.0.1:9092
  topic: orders-buffer
  group: orders-bridge
target:
  type: nsq
  lookupd: 127.0.0.1:4161
  topic: orders
  envelope: json
dead_letter_topic: orders-dead
time_windows:
  - {id: always, start: "00:00", end: "24:00", rate: 50}
