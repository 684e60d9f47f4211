# For `promtool test rules`.
rule_files: [../../../docs/production/deploy/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a fleet that dies pages
    interval: 1m
    input_series:
      - { series: 'leasekit_ready{job="billing",instance="a"}', values: 1x10 stale }
      - { series: 'leasekit_ready{job="billing",instance="b"}', values: 1x10 0x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 10m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{severity="page",alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{alertname="LeasekitNoWorker"}', value: 1 }]

  - name: one broken key makes a ticket, although no other run ever ends
    interval: 1m
    input_series:
      - { series: 'leasekit_ready{job="billing"}', values: 1x120 }
      - { series: 'leasekit_leases_held{job="billing"}', values: 0x120 }
      - { series: 'leasekit_leases_unowned{job="billing"}', values: 1x120 }
      - { series: 'leasekit_leases_expired{job="billing"}', values: 0x120 }
      - { series: 'leasekit_keys_failing{job="billing"}', values: 1x120 }
      - { series: 'leasekit_oldest_due_seconds{job="billing"}', values: 0x120 }
      - { series: 'leasekit_lost_total{job="billing"}', values: 0x120 }
      - { series: 'leasekit_runs_total{job="billing",kind="failed"}', values: 0+1x120 }
      - { series: 'leasekit_runs_total{job="billing",kind="completed"}', values: 0x120 }
    promql_expr_test:
      - expr: count by (alertname, severity) (max_over_time(ALERTS[2h]))
        eval_time: 30m
        exp_samples: [{ labels: '{alertname="LeasekitKeysFailing",severity="ticket"}', value: 1 }]
      - { expr: 'max_over_time(ALERTS{severity="page"}[2h])', eval_time: 2h, exp_samples: [] }

  - name: a fleet that is too small, fails at everything and falls behind pages for each
    interval: 1m
    input_series:
      - { series: 'leasekit_ready{job="billing"}', values: 1x30 }
      - { series: 'leasekit_leases_held{job="billing"}', values: 2x30 }
      - { series: 'leasekit_leases_unowned{job="billing"}', values: 98x30 }
      - { series: 'leasekit_leases_expired{job="billing"}', values: 0x30 }
      - { series: 'leasekit_keys_failing{job="billing"}', values: 50x30 }
      - { series: 'leasekit_oldest_due_seconds{job="billing"}', values: 0+60x30 }
      - { series: 'leasekit_lag_seconds{job="billing"}', values: 0+60x30 }
      - { series: 'leasekit_runs_total{job="billing",kind="failed"}', values: 0+50x30 }
      - { series: 'leasekit_runs_total{job="billing",kind="completed"}', values: 0x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{severity="page",alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="LeasekitKeysWithoutHolder"}', value: 1 }
          - { labels: '{alertname="LeasekitWorkFailing"}', value: 1 }
          - { labels: '{alertname="LeasekitBacklog"}', value: 1 }
          - { labels: '{alertname="LeasekitShardBehind"}', value: 1 }
