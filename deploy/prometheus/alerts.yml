# Alerts on what `bufferbridge apply --watch` or `bufferbridge run` serves at /metrics. They keep the
# target's labels, so one Prometheus can watch several environments. alerts_test.yml tests them.
groups:
  - name: bufferbridge
    rules:
      # It is not a fault if the buffer is empty, the quota is used up, the limit is very low or a rule is at work.
      # BufferBridgeHeldBack covers backpressure and budgets.
      - alert: BufferBridgeNothingMoving
        expr: |
          bufferbridge_scheduler_window_open == 1
          and ignoring (outcome) changes(bufferbridge_scheduler_messages_total{outcome="forwarded"}[5m]) == 0
          and (bufferbridge_scheduler_idle == 0 or bufferbridge_scheduler_backlog_messages > 0)
          unless bufferbridge_scheduler_quota_remaining_messages == 0
          unless bufferbridge_scheduler_rate_limit < 1 / 300
          unless ignoring (cause) bufferbridge_scheduler_rate_in_force < 1 / 300
          unless ignoring (cause) last_over_time(bufferbridge_scheduler_held[5m])
          unless ignoring (state) bufferbridge_scheduler_lanes{state=~"deferring|limited|withheld"}
          unless changes(bufferbridge_scheduler_deferrals_total[5m]) > 0
          unless ignoring (outcome) changes(bufferbridge_scheduler_messages_total{outcome=~"diverted|dropped|expired"}[5m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.scheduler }} has an open window, and forwards nothing"
          description: "`bufferbridge status` says what holds it back."

      # A scheduler that only follows a slow downstream is not held. If it is too slow, BufferBridgeRetentionRisk fires.
      - alert: BufferBridgeHeldBack
        expr: max without (cause) (bufferbridge_scheduler_held) unless bufferbridge_scheduler_backlog_messages == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Backpressure or a budget has held {{ $labels.scheduler }} for 15 minutes"
          description: "`bufferbridge status` gives the reading, or why there is none."

      - alert: BufferBridgeNoReading
        expr: bufferbridge_scheduler_backpressure_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Backpressure entry {{ $labels.entry }} of {{ $labels.scheduler }} ({{ $labels.type }}) has no reading"
          description: "Its on_error decides whether messages go on. `bufferbridge status` gives the error."

      - alert: BufferBridgePartFailing
        expr: bufferbridge_scheduler_failing_parts > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A part of the buffer or the target of {{ $labels.scheduler }} is failing, and its messages wait"
          description: "`bufferbridge status` names the part and its error."

      - alert: BufferBridgeOpeningLate
        expr: |
          bufferbridge_scheduler_opening_delay_seconds > 15
          or bufferbridge_scheduler_opening_delay_seconds and bufferbridge_scheduler_opening_missed == 1
        labels: {severity: warning}
        annotations:
          summary: "The latest opening of {{ $labels.scheduler }} is {{ $value | humanizeDuration }} late"
          description: "Unless `bufferbridge status` names a broker, Temporal or the workers were away or could not keep up."

      - alert: BufferBridgeNoWorker
        expr: count without (scheduler, state) (bufferbridge_scheduler_state{state="no_worker"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No worker answers for {{ $value }} of the schedulers"
          description: "No window will open. Start `bufferbridge worker`, or check its namespace and task queue."

      - alert: BufferBridgeNoAnswer
        expr: count without (scheduler, state) (bufferbridge_scheduler_state{state="unknown"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} of the schedulers do not answer, so their openings may be late"
          description: "Most likely Temporal or the workers cannot keep up. `bufferbridge status` gives the reason."

      - alert: BufferBridgeLimiterHolding
        expr: bufferbridge_scheduler_limiter_holding == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.scheduler }} holds its messages, because its rate limiter is failing"
          description: "Mend Redis, or set on_error to local for the window."

      - alert: BufferBridgeReloadRefused
        expr: |
          bufferbridge_config_last_reload_successful == 0
          or bufferbridge_scheduler_config_refused == 1
          or bufferbridge_scheduler_state{state="failed"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ with $labels.scheduler }}A worker refused the config of {{ . }}{{ else }}The config files have errors{{ end }}"
          description: "The last good config, if there was one, stays in force. `bufferbridge validate` or `bufferbridge status` says why."

      # The count restarts with its workflow. increase() would mistake a small decrease for such a restart.
      - alert: BufferBridgeDeadLettersRising
        expr: |
          bufferbridge_scheduler_messages_total{outcome="dead_lettered"}
          - min_over_time(bufferbridge_scheduler_messages_total{outcome="dead_lettered"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.scheduler }} has dead-lettered {{ $value }} messages in 15 minutes"
          description: "The status page and `bufferbridge dead-letters` give the causes. Mend those, and then redrive the letters."

      - alert: BufferBridgeMessagesLost
        expr: |
          bufferbridge_scheduler_messages_total{outcome="lost"}
          - min_over_time(bufferbridge_scheduler_messages_total{outcome="lost"}[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The broker deleted messages of {{ $labels.scheduler }} before their turn"
          description: "Raise the topic's retention, or a window's rate."

      # Any pause with no end time puts messages at risk eventually. So this fires only if the loss is under a day away.
      - alert: BufferBridgeRetentionRisk
        expr: bufferbridge_scheduler_retention_risk_timestamp_seconds - time() < 24 * 3600
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The broker will delete messages of {{ $labels.scheduler }} before their turn"
          description: "`bufferbridge status` says when, and how to let them out in the state that it is in. Or raise the broker's retention."

      - alert: BufferBridgeBacklogUnreadable
        expr: max without (concern, level) (bufferbridge_scheduler_concern{concern=~"backlog_unreadable|buffer_partly_unreadable"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The backlog of {{ $labels.scheduler }} cannot be read, so a new retention risk would go unseen"
          description: "`bufferbridge status` gives the error."

      - alert: BufferBridgeBufferFull
        expr: max without (concern, level) (bufferbridge_scheduler_concern{concern=~"buffer_filling_up|buffer_full"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The buffer of {{ $labels.scheduler }} is full, or nearly so"
          description: "A full buffer refuses new messages. `bufferbridge status` says what to do."

      - alert: BufferBridgeMessageBlocked
        expr: max without (concern, level) (bufferbridge_scheduler_concern{concern=~"message_blocking|message_stuck|reply_failing", level="trouble"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "A message of {{ $labels.scheduler }} holds up those behind it"
          description: "`bufferbridge status` names it, and says what to do."

      - alert: BufferBridgeFallingBehind
        expr: max without (concern, level) (bufferbridge_scheduler_concern{concern=~"slow_opening|backlog_not_clearing|messages_will_expire"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.scheduler }} does not keep up with its messages"
          description: "`bufferbridge status` has the forecast, and what the last opening reached."

      - alert: BufferBridgeKeysHeld
        expr: max without (concern, level) (bufferbridge_scheduler_concern{concern="keys_held"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The target of {{ $labels.scheduler }} turns some tenants away"
          description: "The status page and `bufferbridge keys` name them."

      - alert: BufferBridgeNextWindowFailing
        expr: max without (concern, level) (bufferbridge_scheduler_concern{concern="next_window_failing"})
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The check before the next window of {{ $labels.scheduler }} fails"
          description: "`bufferbridge status` gives the error. Mend it before the window opens."

      - alert: BufferBridgeCalendarRunsOut
        expr: bufferbridge_scheduler_calendar_runs_out_timestamp_seconds - time() < 30 * 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: "Calendar {{ $labels.calendar }} of {{ $labels.scheduler }} has run out, or will within 30 days"
          description: "It then knows only the weekend. Add the year's holidays to its files."

      - alert: BufferBridgePauseForgotten
        expr: |
          time() - bufferbridge_scheduler_paused_since_timestamp_seconds > 6 * 3600
          unless bufferbridge_scheduler_paused_until_timestamp_seconds
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.scheduler }} has been paused for over 6 hours, with no end set"
          description: "`bufferbridge status` shows the reason. End it with `bufferbridge resume`, or give it an end with `bufferbridge pause --for 2h --shorten`."

      - alert: BufferBridgeStatusUnknown
        expr: bufferbridge_status_up == 0 or absent(bufferbridge_status_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The schedulers cannot be read, so the other alerts are blind"
          description: "Temporal is unreachable, or `bufferbridge apply --watch` is not being scraped."
