# Example alerts on profd's metrics. List this file under rule_files in prometheus.yml.
groups:
  - name: profd
    rules:
      - alert: ProfdStopped
        # The second half is for a file that is gone, as one under /run is when profd stops.
        expr: |
          time() - profd_metrics_timestamp_seconds > 180
          or (
            last_over_time(profd_metrics_timestamp_seconds[1h]) unless profd_metrics_timestamp_seconds
          )
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "profd on {{ $labels.instance }} no longer writes its metrics"

      - alert: ProfdUnhealthy
        expr: profd_healthy == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "profd on {{ $labels.instance }} is unhealthy; profctl status says why"

      - alert: ProfdCostly
        expr: rate(profd_cpu_seconds_total[10m]) / profd_sampled_cpus > 0.01
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "profd takes over 1% of the CPUs of {{ $labels.instance }}"

      - alert: RunQueueWaitsLong
        expr: |
          histogram_quantile(0.99, rate(profd_unit_runqueue_wait_seconds_bucket[5m])) > 0.067108864
          and rate(profd_unit_runqueue_wait_seconds_count[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            1% of the waits of {{ or $labels.container $labels.unit $labels.pod }} for a CPU
            are over 67 ms; profctl why names who held it

      - alert: CpuThrottled
        expr: |
          rate(profd_unit_throttled_seconds_total[5m]) > 0.25 * rate(profd_unit_cpu_seconds_total[5m])
          and rate(profd_unit_throttled_seconds_total[5m]) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.container $labels.unit $labels.pod }} is held back by its CPU quota"
