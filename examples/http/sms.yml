# Forwards from NSQ to a small receiver that throttles. After `dev/stack up nsq`, run each in a terminal of its own:
#
#   go run ./examples/http
#   bufferbridge run -c examples/http/conf.yml
#   bufferbridge publish sms --count 2000 -c examples/http/conf.yml
source:
  type: nsq
  address: 127.0.0.1:4150
  topic: sms-buffer
  channel: bridge
target:
  type: http
  url: http://127.0.0.1:8240/send
  headers: {Content-Type: application/json}
  max_in_flight: 8
time_windows:
  # The receiver takes only 20 a second, so it throttles, and the scheduler slows down to that.
  - {id: always, start: "00:00", end: "24:00", rate: 100}
