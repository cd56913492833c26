rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'profd_metrics_timestamp_seconds{instance="well"}', values: 0+60x45}
      - {series: 'profd_metrics_timestamp_seconds{instance="hung"}', values: 0+0x45}
      - {series: 'profd_metrics_timestamp_seconds{instance="gone"}', values: 0+60x20 stale}
      - {series: 'profd_healthy{instance="well"}', values: 1x40 0 0 1 1 1}
      - {series: 'profd_healthy{instance="sick"}', values: 0x45}
      - {series: 'profd_sampled_cpus{instance="well"}', values: 4x45}
      - {series: 'profd_sampled_cpus{instance="sick"}', values: 4x45}
      - {series: 'profd_cpu_seconds_total{instance="well"}', values: 0+1x45}
      - {series: 'profd_cpu_seconds_total{instance="sick"}', values: 0+6x45}
      - {series: 'profd_unit_cpu_seconds_total{unit="free.service"}', values: 0+30x45}
      - {series: 'profd_unit_cpu_seconds_total{container="held"}', values: 0+30x45}
      - {series: 'profd_unit_throttled_seconds_total{unit="free.service"}', values: 0+1x45}
      - {series: 'profd_unit_throttled_seconds_total{container="held"}', values: 0+30x45}
      - {series: 'profd_unit_runqueue_wait_seconds_count{unit="quick"}', values: 0+1000x45}
      - {series: 'profd_unit_runqueue_wait_seconds_count{unit="slow"}', values: 0+1000x45}
      - {series: 'profd_unit_runqueue_wait_seconds_bucket{unit="quick",le="0.067108864"}', values: 0+995x45}
      - {series: 'profd_unit_runqueue_wait_seconds_bucket{unit="quick",le="0.268435456"}', values: 0+1000x45}
      - {series: 'profd_unit_runqueue_wait_seconds_bucket{unit="quick",le="+Inf"}', values: 0+1000x45}
      - {series: 'profd_unit_runqueue_wait_seconds_bucket{unit="slow",le="0.067108864"}', values: 0+980x45}
      - {series: 'profd_unit_runqueue_wait_seconds_bucket{unit="slow",le="0.268435456"}', values: 0+1000x45}
      - {series: 'profd_unit_runqueue_wait_seconds_bucket{unit="slow",le="+Inf"}', values: 0+1000x45}
    promql_expr_test:
      - expr: sum by (alertname, instance, unit, container) (ALERTS{alertstate="firing"})
        eval_time: 42m
        exp_samples:
          - {labels: '{alertname="ProfdStopped",instance="hung"}', value: 1}
          - {labels: '{alertname="ProfdStopped",instance="gone"}', value: 1}
          - {labels: '{alertname="ProfdUnhealthy",instance="sick"}', value: 1}
          - {labels: '{alertname="ProfdCostly",instance="sick"}', value: 1}
          - {labels: '{alertname="RunQueueWaitsLong",unit="slow"}', value: 1}
          - {labels: '{alertname="CpuThrottled",container="held"}', value: 1}
    alert_rule_test:
      - alertname: CpuThrottled
        eval_time: 42m
        exp_alerts:
          - exp_labels: {severity: warning, container: held}
            exp_annotations: {summary: held is held back by its CPU quota}
