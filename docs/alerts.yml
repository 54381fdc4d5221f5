# Alert rules for Prometheus. `laneq doctor` says more about each, and what to do.
groups:
  - name: laneq
    rules:
      # A store that has stopped fails the scrape too. Use the name of your job.
      - alert: LaneqDown
        expr: up{job="laneq"} == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} is down, or its store has stopped"

      - alert: LaneqGroupHeld
        expr: laneq_groups_held > 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.queue }} has {{ $value }} held groups, which wait for a repair"

      - alert: LaneqDeadLetters
        expr: laneq_messages_visible > 0 and laneq_queue_takes_dead_letters == 1
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $value }} dead letters wait in {{ $labels.queue }}"

      - alert: LaneqWorkOutlastsLease
        expr: increase(laneq_late_acks_total[15m]) > 0
        labels: { severity: ticket }
        annotations:
          summary: "Acks on {{ $labels.queue }} come too late, so work may be running twice"

      # The age includes a message's delay, so set it above the longest that you use.
      - alert: LaneqFallingBehind
        expr: laneq_oldest_message_age_seconds > 900 and laneq_queue_takes_dead_letters == 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "The oldest message in {{ $labels.queue }} is {{ $value | humanizeDuration }} old"

      - alert: LaneqNearLimit
        expr: >-
          laneq_backlog_bytes / laneq_backlog_limit_bytes > 0.8
          or laneq_window_bytes / laneq_window_limit_bytes > 0.8
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.queue }} is at {{ $value | humanizePercentage }} of a limit"

      - alert: LaneqDiskNearlyFull
        expr: laneq_disk_free_bytes / laneq_disk_capacity_bytes < 0.05
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "The store's disk has {{ $value | humanizePercentage }} free"

      - alert: LaneqSlowDisk
        expr: histogram_quantile(0.99, rate(laneq_fsync_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "One sync in a hundred takes {{ $value | humanizeDuration }}"
