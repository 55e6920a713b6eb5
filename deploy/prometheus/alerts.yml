# Each alert has a line in the runbook in docs/operating.md, and cases in tests/deploy/alerts.yml.
groups:
  - name: timerd
    rules:
      - alert: TimerdDown
        expr: up{job="timerd"} == 0 or absent(up{job="timerd"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'Prometheus cannot scrape {{ or $labels.instance "any timerd" }}.'

      - alert: TimerdNotReady
        expr: timerd_ready == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} is running but not ready."

      - alert: TimerdLeftPaused
        expr: timerd_paused == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} was started with --paused and fires nothing."

      - alert: TimerdEventsLate
        expr: histogram_quantile(0.99, rate(timerd_lateness_seconds_bucket[5m])) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Over 1% of {{ $labels.kind }} events leave {{ $labels.instance }} more than 1 s late.

      - alert: TimerdOverloaded
        expr: histogram_quantile(0.99, rate(timerd_wakeup_lag_seconds_bucket[5m])) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Over 1% of the wake-ups of {{ $labels.instance }} come more than 100 ms late.

      # Lateness is known only once an event leaves, so this covers those that never do.
      - alert: TimerdCallbackStuck
        expr: |
          time() - timerd_callback_oldest_due_timestamp_seconds > 300
            unless timerd_callback_paused == 1
            unless on (job, instance) timerd_paused == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.callback }} in {{ $labels.namespace }} has an event that has been due for
            {{ $value | humanizeDuration }}.

      # The second half covers the callbacks that have no series of their own.
      - alert: TimerdDeadLetters
        expr: |
          timerd_callback_dead_letters > 0
            or on (job, instance) sum by (job, instance) (timerd_timers{state="dead"}) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ if $labels.callback }}{{ $labels.callback }} in {{ $labels.namespace }}{{ else }}{{ $labels.instance }}{{ end }}
            has dead letters: {{ $value }}.

      # The counter catches failures that come and go between two scrapes.
      - alert: TimerdStoreFailing
        expr: timerd_store_failing == 1 or increase(timerd_store_errors_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} fails to write to its store."

      - alert: TimerdStoreDamaged
        expr: timerd_store_damaged == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has found damage in its store."

      - alert: TimerdStoreSlow
        expr: histogram_quantile(0.99, rate(timerd_commit_seconds_bucket[5m])) > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Over 1% of the commits of {{ $labels.instance }} take more than 250 ms.

      # A healthy daemon checkpoints about once a minute at the least.
      - alert: TimerdCheckpointBehind
        expr: |
          timerd_checkpoint_lag_seconds > 300
            or timerd_checkpoint_lag_seconds > 120 and predict_linear(timerd_checkpoint_lag_seconds[10m], 900) > 300
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has changes that have waited {{ $value | humanizeDuration }} for a checkpoint."

      # The average, because each checkpoint empties it. Producers are slowed from 0.5.
      - alert: TimerdJournalLong
        expr: avg_over_time(timerd_journal_bytes[5m]) / timerd_journal_limit_bytes > 0.4
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The journal of {{ $labels.instance }} stays long, so a restart or a failover would be slow.

      # A trend counts only once there is enough of it: hence the offsets.
      - alert: TimerdDiskFilling
        expr: |
          predict_linear(timerd_disk_room_bytes[1h], 6 * 3600) < 0 and timerd_disk_room_bytes offset 15m
            or predict_linear(timerd_disk_room_bytes[1d], 4 * 86400) < 0 and timerd_disk_room_bytes offset 12h
            or timerd_disk_room_bytes < timerd_store_bytes / 4
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The disk of {{ $labels.instance }} is filling up.

      - alert: TimerdDiskNearlyFull
        expr: |
          timerd_disk_room_bytes < 256 * 2^20
            or timerd_disk_room_bytes and predict_linear(timerd_disk_room_bytes[10m], 1800) < 0
              and timerd_disk_room_bytes offset 5m
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has room for {{ $value | humanize1024 }}B more, and then refuses timers."

      # timerd cannot see a database's disk. Change the 50 GiB to what its tables may take of yours.
      - alert: TimerdDatabaseFilling
        expr: |
          max by (job) (
            (
              predict_linear(timerd_store_bytes[6h], 86400) > timerd_store_bytes and timerd_store_bytes offset 1h
                or timerd_store_bytes
            ) and timerd_cluster_nodes
          ) > 50 * 2^30
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The cluster's tables are over the size allowed for them, or will be within a day.

      - alert: TimerdProducersSlowed
        expr: rate(timerd_throttled_seconds_total[5m]) > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} slows producers, as its checkpoints cannot keep up."

      - alert: TimerdNearMemoryLimit
        expr: timerd_memory_full_ratio > 0.85
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is {{ $value | humanizePercentage }} of the way to refusing timers for memory."

      - alert: TimerdAtALimit
        expr: increase(timerd_refusals_total{code="RESOURCE_EXHAUSTED"}[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} refuses calls because it has reached a limit."

      - alert: TimerdClockStepped
        expr: increase(timerd_clock_steps_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: The clock of {{ $labels.instance }} has jumped.

      - alert: TimerdLeaseLapsed
        expr: timerd_cluster_leased == 0 or increase(timerd_cluster_lease_lapses_total[5m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has failed to renew its lease in the database."

      - alert: TimerdNamespacesUnserved
        expr: timerd_cluster_unserved_namespaces > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} sees namespaces that no node serves: {{ $value }}."

      - alert: TimerdClockAdrift
        expr: abs(timerd_cluster_clock_offset_seconds) > 0.25
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The clock of {{ $labels.instance }} is more than 250 ms from the database's.
