# Cases for `promtool test rules`. Each series has a value a minute. Instance "b" never alerts.
rule_files:
  - ../../deploy/prometheus/alerts.yml
tests:
  - name: a restart is no outage, and an outage is
    interval: 1m
    input_series:
      - series: up{job="timerd", instance="a"}
        values: 1 0 1 0 0 0
      - series: up{job="timerd", instance="b"}
        values: 1x5
    alert_rule_test:
      - {alertname: TimerdDown, eval_time: 1m, exp_alerts: []}
      - alertname: TimerdDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: timerd, instance: a}
            exp_annotations:
              summary: Prometheus cannot scrape a.

  - name: a target that has vanished is down
    interval: 1m
    input_series:
      - series: up{job="other"}
        values: 0x5
    alert_rule_test:
      - alertname: TimerdDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: timerd}
            exp_annotations:
              summary: Prometheus cannot scrape any timerd.

  - name: loading may take a few minutes
    interval: 1m
    input_series:
      - series: timerd_ready{job="timerd", instance="a"}
        values: 0x6
      - series: timerd_ready{job="timerd", instance="b"}
        values: 1x6
    alert_rule_test:
      - {alertname: TimerdNotReady, eval_time: 4m, exp_alerts: []}
      - alertname: TimerdNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: timerd, instance: a}
            exp_annotations:
              summary: a is running but not ready.

  - name: a restore may take half an hour
    interval: 1m
    input_series:
      - series: timerd_paused{job="timerd", instance="a"}
        values: 1x31
      - series: timerd_paused{job="timerd", instance="b"}
        values: 0x31
    alert_rule_test:
      - {alertname: TimerdLeftPaused, eval_time: 29m, exp_alerts: []}
      - alertname: TimerdLeftPaused
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, job: timerd, instance: a}
            exp_annotations:
              summary: a was started with --paused and fires nothing.

  - name: 5% of events are late, and 0.5% is tolerated
    interval: 1m
    input_series:
      - series: timerd_lateness_seconds_bucket{job="timerd", instance="a", kind="webhook", le="1.0"}
        values: 0+950x15
      - series: timerd_lateness_seconds_bucket{job="timerd", instance="a", kind="webhook", le="10.0"}
        values: 0+1000x15
      - series: timerd_lateness_seconds_bucket{job="timerd", instance="a", kind="webhook", le="+Inf"}
        values: 0+1000x15
      - series: timerd_lateness_seconds_bucket{job="timerd", instance="b", kind="webhook", le="1.0"}
        values: 0+995x15
      - series: timerd_lateness_seconds_bucket{job="timerd", instance="b", kind="webhook", le="10.0"}
        values: 0+1000x15
      - series: timerd_lateness_seconds_bucket{job="timerd", instance="b", kind="webhook", le="+Inf"}
        values: 0+1000x15
    alert_rule_test:
      - {alertname: TimerdEventsLate, eval_time: 9m, exp_alerts: []}
      - alertname: TimerdEventsLate
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: timerd, instance: a, kind: webhook}
            exp_annotations:
              summary: Over 1% of webhook events leave a more than 1 s late.

  - name: an idle daemon is not late
    interval: 1m
    input_series:
      - series: timerd_lateness_seconds_bucket{job="timerd", instance="b", kind="webhook", le="1.0"}
        values: 0x15
      - series: timerd_lateness_seconds_bucket{job="timerd", instance="b", kind="webhook", le="10.0"}
        values: 9x15
      - series: timerd_lateness_seconds_bucket{job="timerd", instance="b", kind="webhook", le="+Inf"}
        values: 9x15
    alert_rule_test:
      - {alertname: TimerdEventsLate, eval_time: 15m, exp_alerts: []}

  - name: 5% of wake-ups lag
    interval: 1m
    input_series:
      - series: timerd_wakeup_lag_seconds_bucket{job="timerd", instance="a", le="0.1"}
        values: 0+950x15
      - series: timerd_wakeup_lag_seconds_bucket{job="timerd", instance="a", le="1.0"}
        values: 0+1000x15
      - series: timerd_wakeup_lag_seconds_bucket{job="timerd", instance="a", le="+Inf"}
        values: 0+1000x15
      - series: timerd_wakeup_lag_seconds_bucket{job="timerd", instance="b", le="0.1"}
        values: 0+995x15
      - series: timerd_wakeup_lag_seconds_bucket{job="timerd", instance="b", le="1.0"}
        values: 0+1000x15
      - series: timerd_wakeup_lag_seconds_bucket{job="timerd", instance="b", le="+Inf"}
        values: 0+1000x15
    alert_rule_test:
      - {alertname: TimerdOverloaded, eval_time: 9m, exp_alerts: []}
      - alertname: TimerdOverloaded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: timerd, instance: a}
            exp_annotations:
              summary: Over 1% of the wake-ups of a come more than 100 ms late.

  - name: a stuck callback is named, and one that is busy or paused is not
    interval: 1m
    input_series:
      - series: timerd_callback_oldest_due_timestamp_seconds{job="timerd", instance="a", namespace="shop", callback="stuck"}
        values: 0x10
      - series: timerd_callback_paused{job="timerd", instance="a", namespace="shop", callback="stuck"}
        values: 0x10
      - series: timerd_callback_oldest_due_timestamp_seconds{job="timerd", instance="a", namespace="shop", callback="busy"}
        values: 0+55x10
      - series: timerd_callback_oldest_due_timestamp_seconds{job="timerd", instance="a", namespace="shop", callback="paused"}
        values: 0x10
      - series: timerd_callback_paused{job="timerd", instance="a", namespace="shop", callback="paused"}
        values: 1x10
      - series: timerd_paused{job="timerd", instance="a"}
        values: 0x10
      - series: timerd_callback_oldest_due_timestamp_seconds{job="timerd", instance="b", namespace="shop", callback="restored"}
        values: 0x10
      - series: timerd_paused{job="timerd", instance="b"}
        values: 1x10
    alert_rule_test:
      - {alertname: TimerdCallbackStuck, eval_time: 5m, exp_alerts: []}
      - alertname: TimerdCallbackStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: timerd, instance: a, namespace: shop, callback: stuck}
            exp_annotations:
              summary: stuck in shop has an event that has been due for 10m 0s.

  - name: dead letters alert once, by callback, until they are gone
    interval: 1m
    input_series:
      - series: timerd_callback_dead_letters{job="timerd", instance="a", namespace="shop", callback="mail"}
        values: 3 3 3 0
      - series: timerd_callback_dead_letters{job="timerd", instance="a", namespace="shop", callback="carts"}
        values: 0x3
      - series: timerd_timers{job="timerd", instance="a", state="dead"}
        values: 3 3 3 0
      - series: timerd_timers{job="timerd", instance="a", state="waiting"}
        values: 9x3
    alert_rule_test:
      - alertname: TimerdDeadLetters
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, job: timerd, instance: a, namespace: shop, callback: mail}
            exp_annotations:
              summary: "mail in shop has dead letters: 3."
      - {alertname: TimerdDeadLetters, eval_time: 3m, exp_alerts: []}

  - name: dead letters of a callback with no series alert too
    interval: 1m
    input_series:
      - series: timerd_timers{job="timerd", instance="a", state="dead"}
        values: 2x2
    alert_rule_test:
      - alertname: TimerdDeadLetters
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, job: timerd, instance: a}
            exp_annotations:
              summary: "a has dead letters: 2."

  - name: a failing store alerts at once
    interval: 1m
    input_series:
      - series: timerd_store_failing{job="timerd", instance="a"}
        values: 0 1
    alert_rule_test:
      - {alertname: TimerdStoreFailing, eval_time: 0m, exp_alerts: []}
      - alertname: TimerdStoreFailing
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, job: timerd, instance: a}
            exp_annotations:
              summary: a fails to write to its store.

  - name: a failure between two scrapes alerts for a while
    interval: 1m
    input_series:
      - series: timerd_store_failing{job="timerd", instance="a"}
        values: 0x10
      - series: timerd_store_errors_total{job="timerd", instance="a"}
        values: 0 0 1x8
    alert_rule_test:
      - alertname: TimerdStoreFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: timerd, instance: a}
            exp_annotations:
              summary: a fails to write to its store.
      - {alertname: TimerdStoreFailing, eval_time: 10m, exp_alerts: []}

  - name: damage alerts at once
    interval: 1m
    input_series:
      - series: timerd_store_damaged{job="timerd", instance="a"}
        values: 0 1
    alert_rule_test:
      - {alertname: TimerdStoreDamaged, eval_time: 0m, exp_alerts: []}
      - alertname: TimerdStoreDamaged
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, job: timerd, instance: a}
            exp_annotations:
              summary: a has found damage in its store.

  - name: 5% of commits are slow
    interval: 1m
    input_series:
      - series: timerd_commit_seconds_bucket{job="timerd", instance="a", le="0.25"}
        values: 0+950x15
      - series: timerd_commit_seconds_bucket{job="timerd", instance="a", le="1.0"}
        values: 0+1000x15
      - series: timerd_commit_seconds_bucket{job="timerd", instance="a", le="+Inf"}
        values: 0+1000x15
      - series: timerd_commit_seconds_bucket{job="timerd", instance="b", le="0.25"}
        values: 0+995x15
      - series: timerd_commit_seconds_bucket{job="timerd", instance="b", le="1.0"}
        values: 0+1000x15
      - series: timerd_commit_seconds_bucket{job="timerd", instance="b", le="+Inf"}
        values: 0+1000x15
    alert_rule_test:
      - {alertname: TimerdStoreSlow, eval_time: 9m, exp_alerts: []}
      - alertname: TimerdStoreSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: timerd, instance: a}
            exp_annotations:
              summary: Over 1% of the commits of a take more than 250 ms.

  - name: a lag that rises alerts before it is high, and a high one does, but a steady one does not
    interval: 1m
    input_series:
      - series: timerd_checkpoint_lag_seconds{job="timerd", instance="a"}
        values: 0+20x12
      - series: timerd_checkpoint_lag_seconds{job="timerd", instance="b"}
        values: 130x12
      - series: timerd_checkpoint_lag_seconds{job="timerd", instance="c"}
        values: 400x12
    alert_rule_test:
      - {alertname: TimerdCheckpointBehind, eval_time: 2m, exp_alerts: []}
      - alertname: TimerdCheckpointBehind
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: timerd, instance: a}
            exp_annotations:
              summary: a has changes that have waited 3m 40s for a checkpoint.
          - exp_labels: {severity: warning, job: timerd, instance: c}
            exp_annotations:
              summary: c has changes that have waited 6m 40s for a checkpoint.

  - name: a journal that stays long alerts, and one that a burst filled does not
    interval: 1m
    input_series:
      - series: timerd_journal_bytes{job="timerd", instance="a"}
        values: 45x15
      - series: timerd_journal_bytes{job="timerd", instance="b"}
        values: 90x4 5x10
      - series: timerd_journal_limit_bytes{job="timerd", instance="a"}
        values: 100x15
      - series: timerd_journal_limit_bytes{job="timerd", instance="b"}
        values: 100x15
    alert_rule_test:
      - {alertname: TimerdJournalLong, eval_time: 9m, exp_alerts: []}
      - alertname: TimerdJournalLong
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: timerd, instance: a}
            exp_annotations:
              summary: The journal of a stays long, so a restart or a failover would be slow.

  - name: a disk with hours left, or with little room for its store, is filling
    interval: 1m
    input_series:
      - series: timerd_disk_room_bytes{job="timerd", instance="a"}
        values: 9e9-3e7x40
      - series: timerd_disk_room_bytes{job="timerd", instance="b"}
        values: 9e9-1e6x40
      - series: timerd_disk_room_bytes{job="timerd", instance="c"}
        values: 2e9x40
      - series: timerd_store_bytes{job="timerd", instance="b"}
        values: 9e9x40
      - series: timerd_store_bytes{job="timerd", instance="c"}
        values: 9e9x40
    alert_rule_test:
      - {alertname: TimerdDiskFilling, eval_time: 14m, exp_alerts: []}
      - alertname: TimerdDiskFilling
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: timerd, instance: a}
            exp_annotations:
              summary: The disk of a is filling up.
          - exp_labels: {severity: warning, job: timerd, instance: c}
            exp_annotations:
              summary: The disk of c is filling up.

  - name: a disk with days left is filling, and one with weeks is not
    interval: 5m
    input_series:
      - series: timerd_disk_room_bytes{job="timerd", instance="a"}
        values: 9e9-1e7x160
      - series: timerd_disk_room_bytes{job="timerd", instance="b"}
        values: 9e9-1e6x160
    alert_rule_test:
      - {alertname: TimerdDiskFilling, eval_time: 11h, exp_alerts: []}
      - alertname: TimerdDiskFilling
        eval_time: 13h
        exp_alerts:
          - exp_labels: {severity: warning, job: timerd, instance: a}
            exp_annotations:
              summary: The disk of a is filling up.

  - name: a disk with minutes or megabytes left is nearly full
    interval: 1m
    input_series:
      - series: timerd_disk_room_bytes{job="timerd", instance="a"}
        values: 21474836480-1073741824x10
      - series: timerd_disk_room_bytes{job="timerd", instance="b"}
        values: 9e9-3e7x10
      - series: timerd_disk_room_bytes{job="timerd", instance="c"}
        values: 104857600x10
    alert_rule_test:
      - {alertname: TimerdDiskNearlyFull, eval_time: 1m, exp_alerts: []}
      - alertname: TimerdDiskNearlyFull
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: timerd, instance: a}
            exp_annotations:
              summary: a has room for 12GiB more, and then refuses timers.
          - exp_labels: {severity: critical, job: timerd, instance: c}
            exp_annotations:
              summary: c has room for 100MiB more, and then refuses timers.

  - name: tables that grow fast alert once for a cluster, and a large SQLite store does not
    interval: 1m
    input_series:
      - series: timerd_store_bytes{job="timerd", instance="a"}
        values: 1e9+5e7x80
      - series: timerd_store_bytes{job="timerd", instance="c"}
        values: 1e9+5e7x80
      - series: timerd_store_bytes{job="timerd", instance="b"}
        values: 9e10x80
      - series: timerd_cluster_nodes{job="timerd", instance="a"}
        values: 2x80
      - series: timerd_cluster_nodes{job="timerd", instance="c"}
        values: 2x80
    alert_rule_test:
      - {alertname: TimerdDatabaseFilling, eval_time: 70m, exp_alerts: []}
      - alertname: TimerdDatabaseFilling
        eval_time: 78m
        exp_alerts:
          - exp_labels: {severity: warning, job: timerd}
            exp_annotations:
              summary: The cluster's tables are over the size allowed for them, or will be within a day.

  - name: tables that are too large alert without growing
    interval: 1m
    input_series:
      - series: timerd_store_bytes{job="timerd", instance="a"}
        values: 5e10x20 6e10x20
      - series: timerd_cluster_nodes{job="timerd", instance="a"}
        values: 1x41
    alert_rule_test:
      - {alertname: TimerdDatabaseFilling, eval_time: 20m, exp_alerts: []}
      - alertname: TimerdDatabaseFilling
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: timerd}
            exp_annotations:
              summary: The cluster's tables are over the size allowed for them, or will be within a day.

  - name: producers that wait most of the time alert, and after a short load they do not
    interval: 1m
    input_series:
      - series: timerd_throttled_seconds_total{job="timerd", instance="a"}
        values: 0+50x25
      - series: timerd_throttled_seconds_total{job="timerd", instance="b"}
        values: 0+60x5 300x20
    alert_rule_test:
      - {alertname: TimerdProducersSlowed, eval_time: 10m, exp_alerts: []}
      - alertname: TimerdProducersSlowed
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, job: timerd, instance: a}
            exp_annotations:
              summary: a slows producers, as its checkpoints cannot keep up.

  - name: 90% of the memory is near the limit, but not 80%, and not with a store
    interval: 1m
    input_series:
      - series: timerd_memory_full_ratio{job="timerd", instance="a"}
        values: 0.9x6
      - series: timerd_memory_full_ratio{job="timerd", instance="b"}
        values: 0.8x6
    alert_rule_test:
      - {alertname: TimerdNearMemoryLimit, eval_time: 4m, exp_alerts: []}
      - alertname: TimerdNearMemoryLimit
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: timerd, instance: a}
            exp_annotations:
              summary: a is 90% of the way to refusing timers for memory.

  - name: a refusal at a limit alerts, and one for bad input does not
    interval: 1m
    input_series:
      - series: timerd_refusals_total{job="timerd", instance="a", code="RESOURCE_EXHAUSTED"}
        values: 0 0 5x8
      - series: timerd_refusals_total{job="timerd", instance="a", code="INVALID_ARGUMENT"}
        values: 0+9x10
    alert_rule_test:
      - alertname: TimerdAtALimit
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: timerd, instance: a, code: RESOURCE_EXHAUSTED}
            exp_annotations:
              summary: a refuses calls because it has reached a limit.
      - {alertname: TimerdAtALimit, eval_time: 10m, exp_alerts: []}

  - name: a clock step alerts for a while, and a restart does not
    interval: 1m
    input_series:
      - series: timerd_clock_steps_total{job="timerd", instance="a"}
        values: 0 0 1x18
      - series: timerd_clock_steps_total{job="timerd", instance="b"}
        values: 2 2 0x18
    alert_rule_test:
      - alertname: TimerdClockStepped
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, job: timerd, instance: a}
            exp_annotations:
              summary: The clock of a has jumped.
      - {alertname: TimerdClockStepped, eval_time: 20m, exp_alerts: []}

  - name: a node with no lease
    interval: 1m
    input_series:
      - series: timerd_cluster_leased{job="timerd", instance="a"}
        values: 1 1 0
      - series: timerd_cluster_leased{job="timerd", instance="b"}
        values: 1x2
    alert_rule_test:
      - {alertname: TimerdLeaseLapsed, eval_time: 1m, exp_alerts: []}
      - alertname: TimerdLeaseLapsed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: timerd, instance: a}
            exp_annotations:
              summary: "a has failed to renew its lease in the database."

  - name: a lease that lapsed between two scrapes
    interval: 1m
    input_series:
      - series: timerd_cluster_lease_lapses_total{job="timerd", instance="a"}
        values: 0 0 1
      - series: timerd_cluster_lease_lapses_total{job="timerd", instance="b"}
        values: 3x2
    alert_rule_test:
      - {alertname: TimerdLeaseLapsed, eval_time: 1m, exp_alerts: []}
      - alertname: TimerdLeaseLapsed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: timerd, instance: a}
            exp_annotations:
              summary: "a has failed to renew its lease in the database."

  - name: a takeover is brief, and a damaged journal is not
    interval: 1m
    input_series:
      - series: timerd_cluster_unserved_namespaces{job="timerd", instance="a"}
        values: 1x3
      - series: timerd_cluster_unserved_namespaces{job="timerd", instance="b"}
        values: 0 5 0 0
    alert_rule_test:
      - {alertname: TimerdNamespacesUnserved, eval_time: 1m, exp_alerts: []}
      - alertname: TimerdNamespacesUnserved
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: timerd, instance: a}
            exp_annotations:
              summary: "a sees namespaces that no node serves: 1."

  - name: a clock that is behind is adrift too
    interval: 1m
    input_series:
      - series: timerd_cluster_clock_offset_seconds{job="timerd", instance="a"}
        values: -0.3+0x6
      - series: timerd_cluster_clock_offset_seconds{job="timerd", instance="b"}
        values: 0.1+0x6
    alert_rule_test:
      - {alertname: TimerdClockAdrift, eval_time: 4m, exp_alerts: []}
      - alertname: TimerdClockAdrift
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: timerd, instance: a}
            exp_annotations:
              summary: "The clock of a is more than 250 ms from the database's."
