# promtool test rules deploy/prometheus/alerts_test.yml
#
# Each scheduler is named for its case.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an open window in which nothing moves
    interval: 1m
    input_series:
      - {series: 'bufferbridge_scheduler_window_open{scheduler="stuck"}', values: 1x30}
      - {series: 'bufferbridge_scheduler_messages_total{scheduler="stuck", outcome="forwarded"}', values: 7x30}
      - {series: 'bufferbridge_scheduler_idle{scheduler="stuck"}', values: 0x30}
      - {series: 'bufferbridge_scheduler_window_open{scheduler="unread"}', values: 1x30}
      - {series: 'bufferbridge_scheduler_messages_total{scheduler="unread", outcome="forwarded"}', values: 7x30}
      - {series: 'bufferbridge_scheduler_idle{scheduler="unread"}', values: 1x30}
      - {series: 'bufferbridge_scheduler_backlog_messages{scheduler="unread"}', values: 500x30}
      - {series: 'bufferbridge_scheduler_window_open{scheduler="flowing"}', values: 1x30}
      - {series: 'bufferbridge_scheduler_messages_total{scheduler="flowing", outcome="forwarded"}', values: 0+10x30}
      - {series: 'bufferbridge_scheduler_idle{scheduler="flowing"}', values: 0x30}
      - {series: 'bufferbridge_scheduler_window_open{scheduler="closed"}', values: 0x30}
      - {series: 'bufferbridge_scheduler_messages_total{scheduler="closed", outcome="forwarded"}', values: 7x30}
      - {series: 'bufferbridge_scheduler_idle{scheduler="closed"}', values: 0x30}
      - {series: 'bufferbridge_scheduler_window_open{scheduler="just_opened"}', values: 0x8 1x21}
      - {series: 'bufferbridge_scheduler_messages_total{scheduler="just_opened", outcome="forwarded"}', values: 7x30}
      - {series: 'bufferbridge_scheduler_idle{scheduler="just_opened"}', values: 0x30}
      - {series: 'bufferbridge_scheduler_window_open{scheduler="empty"}', values: 1x30}
      - {series: 'bufferbridge_scheduler_messages_total{scheduler="empty", outcome="forwarded"}', values: 7x30}
      - {series: 'bufferbridge_scheduler_idle{scheduler="empty"}', values: 1x30}
      - {series: 'bufferbridge_scheduler_backlog_messages{scheduler="empty"}', values: 0x30}
      - {series: 'bufferbridge_scheduler_window_open{scheduler="quota_used"}', values: 1x30}
      - {series: 'bufferbridge_scheduler_messages_total{scheduler="quota_used", outcome="forwarded"}', values: 7x30}
      - {series: 'bufferbridge_scheduler_idle{scheduler="quota_used"}', values: 0x30}
      - {series: 'bufferbridge_scheduler_quota_remaining_messages{scheduler="quota_used"}', values: 0x30}
      - {series: 'bufferbridge_scheduler_window_open{scheduler="hourly"}', values: 1x30}
      - {series: 'bufferbridge_scheduler_messages_total{scheduler="hourly", outcome="forwarded"}', values: 7x30}
      - {series: 'bufferbridge_scheduler_idle{scheduler="hourly"}', values: 0x30}
      - {series: 'bufferbridge_scheduler_rate_limit{scheduler="hourly"}', values: 0.0003x30}
      - {series: 'bufferbridge_scheduler_window_open{scheduler="held_by_a_rule"}', values: 1x30}
      - {series: 'bufferbridge_scheduler_messages_total{scheduler="held_by_a_rule", outcome="forwarded"}', values: 7x30}
      - {series: 'bufferbridge_scheduler_idle{scheduler="held_by_a_rule"}', values: 0x30}
      - {series: 'bufferbridge_scheduler_lanes{scheduler="held_by_a_rule", state="deferring"}', values: 1x30}
      - {series: 'bufferbridge_scheduler_window_open{scheduler="deferring"}', values: 1x30}
      - {series: 'bufferbridge_scheduler_messages_total{scheduler="deferring", outcome="forwarded"}', values: 7x30}
      - {series: 'bufferbridge_scheduler_idle{scheduler="deferring"}', values: 0x30}
      - {series: 'bufferbridge_scheduler_deferrals_total{scheduler="deferring"}', values: 0+10x30}
      - {series: 'bufferbridge_scheduler_window_open{scheduler="dropping"}', values: 1x30}
      - {series: 'bufferbridge_scheduler_messages_total{scheduler="dropping", outcome="forwarded"}', values: 7x30}
      - {series: 'bufferbridge_scheduler_idle{scheduler="dropping"}', values: 0x30}
      - {series: 'bufferbridge_scheduler_messages_total{scheduler="dropping", outcome="dropped"}', values: 0+10x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: BufferBridgeNothingMoving}
      - eval_time: 12m
        alertname: BufferBridgeNothingMoving
        exp_alerts:
          - exp_labels: {severity: critical, scheduler: stuck}
            exp_annotations:
              summary: stuck has an open window, and forwards nothing
              description: &adviceNothingMoving "`bufferbridge status` says what holds it back."
          - exp_labels: {severity: critical, scheduler: unread}
            exp_annotations:
              summary: unread has an open window, and forwards nothing
              description: *adviceNothingMoving

  - name: one alert for all the schedulers that have no worker
    interval: 1m
    input_series:
      - {series: 'bufferbridge_scheduler_state{scheduler="a", state="no_worker", job="live"}', values: _x5 1x5 stale}
      - {series: 'bufferbridge_scheduler_state{scheduler="b", state="no_worker", job="live"}', values: _x5 1x5 stale}
      - {series: 'bufferbridge_scheduler_state{scheduler="a", state="closed", job="staging"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 6m, alertname: BufferBridgeNoWorker}
      - eval_time: 8m
        alertname: BufferBridgeNoWorker
        exp_alerts:
          - exp_labels: {severity: critical, job: live}
            exp_annotations:
              summary: No worker answers for 2 of the schedulers
              description: "No window will open. Start `bufferbridge worker`, or check its namespace and task queue."
      - {eval_time: 12m, alertname: BufferBridgeNoWorker}

  - name: a scheduler that does not answer has no other metrics, and still alerts
    interval: 1m
    input_series:
      - {series: 'bufferbridge_scheduler_state{scheduler="a", state="unknown", job="live"}', values: _x5 1x5 stale}
    alert_rule_test:
      - {eval_time: 6m, alertname: BufferBridgeNoAnswer}
      - eval_time: 8m
        alertname: BufferBridgeNoAnswer
        exp_alerts:
          - exp_labels: {severity: critical, job: live}
            exp_annotations:
              summary: 1 of the schedulers do not answer, so their openings may be late
              description: "Most likely Temporal or the workers cannot keep up. `bufferbridge status` gives the reason."

  - name: a limiter that holds for more than a moment
    interval: 1m
    input_series:
      - {series: 'bufferbridge_scheduler_limiter_holding{scheduler="held"}', values: 0 1x10}
      - {series: 'bufferbridge_scheduler_limiter_holding{scheduler="blip"}', values: 0 0 0 0 1 1 0x5}
    alert_rule_test:
      - {eval_time: 2m, alertname: BufferBridgeLimiterHolding}
      - eval_time: 5m
        alertname: BufferBridgeLimiterHolding
        exp_alerts:
          - exp_labels: {severity: critical, scheduler: held}
            exp_annotations:
              summary: held holds its messages, because its rate limiter is failing
              description: "Mend Redis, or set on_error to local for the window."

  - name: a part of the target that stays sick
    interval: 1m
    input_series:
      - {series: 'bufferbridge_scheduler_failing_parts{scheduler="sick"}', values: 1x10}
      - {series: 'bufferbridge_scheduler_failing_parts{scheduler="leader_changed"}', values: 0 1 0x8}
    alert_rule_test:
      - {eval_time: 2m, alertname: BufferBridgePartFailing}
      - eval_time: 6m
        alertname: BufferBridgePartFailing
        exp_alerts:
          - exp_labels: {severity: critical, scheduler: sick}
            exp_annotations:
              summary: A part of the buffer or the target of sick is failing, and its messages wait
              description: "`bufferbridge status` names the part and its error."

  - name: an opening that is late
    interval: 1m
    input_series:
      - {series: 'bufferbridge_scheduler_opening_delay_seconds{scheduler="late"}', values: 0 90x3 0x3}
      - {series: 'bufferbridge_scheduler_opening_delay_seconds{scheduler="nearly"}', values: 5x8}
      - {series: 'bufferbridge_scheduler_opening_missed{scheduler="nearly"}', values: 0x8}
      - {series: 'bufferbridge_scheduler_opening_delay_seconds{scheduler="short"}', values: 0 10x3 0x3}
      - {series: 'bufferbridge_scheduler_opening_missed{scheduler="short"}', values: 0 1x3 0x3}
    alert_rule_test:
      - eval_time: 2m
        alertname: BufferBridgeOpeningLate
        exp_alerts:
          - exp_labels: {severity: warning, scheduler: short}
            exp_annotations:
              summary: The latest opening of short is 10s late
              description: "Unless `bufferbridge status` names a broker, Temporal or the workers were away or could not keep up."
          - exp_labels: {severity: warning, scheduler: late}
            exp_annotations:
              summary: The latest opening of late is 1m 30s late
              description: "Unless `bufferbridge status` names a broker, Temporal or the workers were away or could not keep up."
      - {eval_time: 6m, alertname: BufferBridgeOpeningLate}

  - name: a config that the watcher or a worker refuses
    interval: 1m
    input_series:
      - {series: 'bufferbridge_config_last_reload_successful', values: 1 0x8 1x10}
      - {series: 'bufferbridge_scheduler_config_refused{scheduler="changed"}', values: 0 1x8 0x10}
      - {series: 'bufferbridge_scheduler_config_refused{scheduler="good"}', values: 0x20}
      - {series: 'bufferbridge_scheduler_state{scheduler="new", state="failed"}', values: _ 1x8 stale}
    alert_rule_test:
      - {eval_time: 5m, alertname: BufferBridgeReloadRefused}
      - eval_time: 7m
        alertname: BufferBridgeReloadRefused
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The config files have errors
              description: &adviceReloadRefused "The last good config, if there was one, stays in force. `bufferbridge validate` or `bufferbridge status` says why."
          - exp_labels: {severity: warning, scheduler: changed}
            exp_annotations:
              summary: A worker refused the config of changed
              description: *adviceReloadRefused
          - exp_labels: {severity: warning, scheduler: new, state: failed}
            exp_annotations:
              summary: A worker refused the config of new
              description: *adviceReloadRefused
      - {eval_time: 12m, alertname: BufferBridgeReloadRefused}

  - name: new dead letters, and not old ones
    interval: 1m
    input_series:
      - {series: 'bufferbridge_scheduler_messages_total{scheduler="rising", outcome="dead_lettered"}', values: 4x5 7x30}
      - {series: 'bufferbridge_scheduler_messages_total{scheduler="old", outcome="dead_lettered"}', values: 90x40}
      - {series: 'bufferbridge_scheduler_messages_total{scheduler="restarted", outcome="dead_lettered"}', values: 90x5 0x30}
      - {series: 'bufferbridge_scheduler_messages_total{scheduler="old", outcome="forwarded"}', values: 0+100x40}
    alert_rule_test:
      - {eval_time: 5m, alertname: BufferBridgeDeadLettersRising}
      - eval_time: 8m
        alertname: BufferBridgeDeadLettersRising
        exp_alerts:
          - exp_labels: {severity: warning, scheduler: rising, outcome: dead_lettered}
            exp_annotations:
              summary: rising has dead-lettered 3 messages in 15 minutes
              description: "The status page and `bufferbridge dead-letters` give the causes. Mend those, and then redrive the letters."
      - {eval_time: 25m, alertname: BufferBridgeDeadLettersRising}

  - name: a lasting risk of deletion
    interval: 1m
    input_series:
      - {series: 'bufferbridge_scheduler_retention_risk_timestamp_seconds{scheduler="late"}', values: 80000x20}
      - {series: 'bufferbridge_scheduler_retention_risk_timestamp_seconds{scheduler="distant"}', values: 90000x20}
      - {series: 'bufferbridge_scheduler_retention_risk_timestamp_seconds{scheduler="spike"}', values: _x8 80000x2 stale}
    alert_rule_test:
      - {eval_time: 9m, alertname: BufferBridgeRetentionRisk}
      - eval_time: 12m
        alertname: BufferBridgeRetentionRisk
        exp_alerts:
          - exp_labels: {severity: critical, scheduler: late}
            exp_annotations:
              summary: The broker will delete messages of late before their turn
              description: "`bufferbridge status` says when, and how to let them out in the state that it is in. Or raise the broker's retention."

  - name: a long pause with no end
    interval: 1m
    input_series:
      - {series: 'bufferbridge_scheduler_paused_since_timestamp_seconds{scheduler="forgotten"}', values: 0x400}
      - {series: 'bufferbridge_scheduler_paused_since_timestamp_seconds{scheduler="planned"}', values: 0x400}
      - {series: 'bufferbridge_scheduler_paused_until_timestamp_seconds{scheduler="planned"}', values: 86400x400}
      - {series: 'bufferbridge_scheduler_paused_since_timestamp_seconds{scheduler="resumed"}', values: 0x300 stale}
    alert_rule_test:
      - {eval_time: 5h59m, alertname: BufferBridgePauseForgotten}
      - eval_time: 6h1m
        alertname: BufferBridgePauseForgotten
        exp_alerts:
          - exp_labels: {severity: warning, scheduler: forgotten}
            exp_annotations:
              summary: forgotten has been paused for over 6 hours, with no end set
              description: "`bufferbridge status` shows the reason. End it with `bufferbridge resume`, or give it an end with `bufferbridge pause --for 2h --shorten`."

  - name: Temporal is unreachable, and later the watcher is gone
    interval: 1m
    input_series:
      - {series: 'bufferbridge_status_up{job="live"}', values: 1x4 0x9 1x4 stale}
    alert_rule_test:
      - {eval_time: 8m, alertname: BufferBridgeStatusUnknown}
      - eval_time: 12m
        alertname: BufferBridgeStatusUnknown
        exp_alerts:
          - exp_labels: {severity: critical, job: live}
            exp_annotations:
              summary: The schedulers cannot be read, so the other alerts are blind
              description: &adviceStatusUnknown "Temporal is unreachable, or `bufferbridge apply --watch` is not being scraped."
      - {eval_time: 18m, alertname: BufferBridgeStatusUnknown}
      - eval_time: 27m
        alertname: BufferBridgeStatusUnknown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The schedulers cannot be read, so the other alerts are blind
              description: *adviceStatusUnknown

  - name: messages that the broker deleted
    interval: 1m
    input_series:
      - {series: 'bufferbridge_scheduler_messages_total{scheduler="late", outcome="lost"}', values: 0x5 40x80}
    alert_rule_test:
      - {eval_time: 4m, alertname: BufferBridgeMessagesLost}
      - eval_time: 10m
        alertname: BufferBridgeMessagesLost
        exp_alerts:
          - exp_labels: {severity: critical, scheduler: late, outcome: lost}
            exp_annotations:
              summary: The broker deleted messages of late before their turn
              description: "Raise the topic's retention, or a window's rate."
      - {eval_time: 80m, alertname: BufferBridgeMessagesLost}

  - name: backpressure that holds a scheduler is not an unexplained stall
    interval: 1m
    input_series:
      - {series: 'bufferbridge_scheduler_window_open{scheduler="held"}', values: 1x30}
      - {series: 'bufferbridge_scheduler_messages_total{scheduler="held", outcome="forwarded"}', values: 7x30}
      - {series: 'bufferbridge_scheduler_idle{scheduler="held"}', values: 0x30}
      - {series: 'bufferbridge_scheduler_held{scheduler="held", cause="lag"}', values: 1x8 stale}
      - {series: 'bufferbridge_scheduler_held{scheduler="held", cause="health"}', values: _x9 1x21}
      - {series: 'bufferbridge_scheduler_backpressure_failing{scheduler="held", entry="2", type="health"}', values: 0x8 1x21}
      - {series: 'bufferbridge_scheduler_held{scheduler="empty", cause="lag"}', values: 1x30}
      - {series: 'bufferbridge_scheduler_backlog_messages{scheduler="empty"}', values: 0x30}
      - {series: 'bufferbridge_scheduler_held{scheduler="briefly", cause="lag"}', values: 1x5 stale}
      - {series: 'bufferbridge_scheduler_window_open{scheduler="spread_thin"}', values: 1x30}
      - {series: 'bufferbridge_scheduler_messages_total{scheduler="spread_thin", outcome="forwarded"}', values: 7x30}
      - {series: 'bufferbridge_scheduler_idle{scheduler="spread_thin"}', values: 0x30}
      - {series: 'bufferbridge_scheduler_rate_in_force{scheduler="spread_thin", cause="spread"}', values: 0.0003x30}
    alert_rule_test:
      - {eval_time: 20m, alertname: BufferBridgeNothingMoving}
      - {eval_time: 14m, alertname: BufferBridgeHeldBack}
      - eval_time: 20m
        alertname: BufferBridgeHeldBack
        exp_alerts:
          - exp_labels: {severity: warning, scheduler: held}
            exp_annotations:
              summary: Backpressure or a budget has held held for 15 minutes
              description: "`bufferbridge status` gives the reading, or why there is none."
      - eval_time: 20m
        alertname: BufferBridgeNoReading
        exp_alerts:
          - exp_labels: {severity: warning, scheduler: held, entry: "2", type: health}
            exp_annotations:
              summary: Backpressure entry 2 of held (health) has no reading
              description: "Its on_error decides whether messages go on. `bufferbridge status` gives the error."

  - name: a calendar that is about to run out
    interval: 1m
    input_series:
      - {series: 'bufferbridge_scheduler_calendar_runs_out_timestamp_seconds{scheduler="in_29_days", calendar="cn"}', values: 2505600x5}
      - {series: 'bufferbridge_scheduler_calendar_runs_out_timestamp_seconds{scheduler="in_31_days", calendar="cn"}', values: 2678400x5}
    alert_rule_test:
      - eval_time: 2m
        alertname: BufferBridgeCalendarRunsOut
        exp_alerts:
          - exp_labels: {severity: warning, scheduler: in_29_days, calendar: cn}
            exp_annotations:
              summary: Calendar cn of in_29_days has run out, or will within 30 days
              description: "It then knows only the weekend. Add the year's holidays to its files."

  - name: a backlog that cannot be read, and a next window that would fail
    interval: 1m
    input_series:
      - {series: 'bufferbridge_scheduler_concern{scheduler="blind", concern="buffer_partly_unreadable", level="warning"}', values: 1x4 stale}
      - {series: 'bufferbridge_scheduler_concern{scheduler="blind", concern="backlog_unreadable", level="warning"}', values: _x5 1x15}
      - {series: 'bufferbridge_scheduler_concern{scheduler="tonight", concern="next_window_failing", level="warning"}', values: 1x20}
      - {series: 'bufferbridge_scheduler_concern{scheduler="posted", concern="buffer_filling_up", level="warning"}', values: 1x20}
    alert_rule_test:
      - eval_time: 3m
        alertname: BufferBridgeBufferFull
        exp_alerts:
          - exp_labels: {severity: critical, scheduler: posted}
            exp_annotations:
              summary: The buffer of posted is full, or nearly so
              description: "A full buffer refuses new messages. `bufferbridge status` says what to do."
      - {eval_time: 9m, alertname: BufferBridgeBacklogUnreadable}
      - eval_time: 11m
        alertname: BufferBridgeBacklogUnreadable
        exp_alerts:
          - exp_labels: {severity: warning, scheduler: blind}
            exp_annotations:
              summary: The backlog of blind cannot be read, so a new retention risk would go unseen
              description: "`bufferbridge status` gives the error."
      - eval_time: 3m
        alertname: BufferBridgeNextWindowFailing
        exp_alerts:
          - exp_labels: {severity: warning, scheduler: tonight}
            exp_annotations:
              summary: The check before the next window of tonight fails
              description: "`bufferbridge status` gives the error. Mend it before the window opens."

  - name: concerns that last
    interval: 1m
    input_series:
      - {series: 'bufferbridge_scheduler_concern{scheduler="message_stuck", concern="message_stuck", level="trouble"}', values: 1x40}
      - {series: 'bufferbridge_scheduler_concern{scheduler="slow_opening", concern="slow_opening", level="warning"}', values: 1x40}
      - {series: 'bufferbridge_scheduler_concern{scheduler="keys_held", concern="keys_held", level="warning"}', values: 1x40}
      - {series: 'bufferbridge_scheduler_concern{scheduler="alone", concern="message_blocking", level="warning"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 9m, alertname: BufferBridgeMessageBlocked}
      - eval_time: 31m
        alertname: BufferBridgeMessageBlocked
        exp_alerts:
          - exp_labels: {severity: critical, scheduler: message_stuck}
            exp_annotations:
              summary: A message of message_stuck holds up those behind it
              description: "`bufferbridge status` names it, and says what to do."
      - {eval_time: 9m, alertname: BufferBridgeFallingBehind}
      - eval_time: 31m
        alertname: BufferBridgeFallingBehind
        exp_alerts:
          - exp_labels: {severity: warning, scheduler: slow_opening}
            exp_annotations:
              summary: slow_opening does not keep up with its messages
              description: "`bufferbridge status` has the forecast, and what the last opening reached."
      - {eval_time: 9m, alertname: BufferBridgeKeysHeld}
      - eval_time: 31m
        alertname: BufferBridgeKeysHeld
        exp_alerts:
          - exp_labels: {severity: warning, scheduler: keys_held}
            exp_annotations:
              summary: The target of keys_held turns some tenants away
              description: "The status page and `bufferbridge keys` name them."
