# docs/http.md has the commands that run this.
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
