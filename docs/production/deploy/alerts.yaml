# Alerts for a fleet whose workers are scraped as the job "billing". One broken key makes a ticket, and never a page.
groups:
  - name: leasekit
    rules:
      - alert: LeasekitNoWorker
        expr: absent(leasekit_ready{job="billing"} == 1)
        for: 2m
        labels:
          severity: page
        annotations:
          summary: No worker is running, or none reaches its store.

      # A key that backs off has no holder either, so those are taken away.
      - alert: LeasekitKeysWithoutHolder
        expr: min by (job) (leasekit_leases_unowned + leasekit_leases_expired - leasekit_keys_failing) > 0
        for: 5m
        labels:
          severity: page
        annotations:
          summary: Keys that could run have no worker. Add one, or raise max leases.

      # It takes many keys, and most of the runs.
      - alert: LeasekitWorkFailing
        expr: |
          max by (job) (leasekit_keys_failing) >= 5
          and sum by (job) (rate(leasekit_runs_total{kind="failed"}[10m]))
            > sum by (job) (rate(leasekit_runs_total{kind="completed"}[10m]))
          and max by (job) (leasekit_keys_failing) > sum by (job) (leasekit_leases_held)
        for: 10m
        labels:
          severity: page
        annotations:
          summary: Most work fails. Look at the last deploy, and at what the handlers depend on.

      - alert: LeasekitBacklog
        expr: min by (job) (leasekit_oldest_due_seconds) > 600
        for: 5m
        labels:
          severity: page
        annotations:
          summary: Keys have been due for ten minutes. Add workers, or raise their concurrency.

      # A consumer's handler that hangs shows only here.
      - alert: LeasekitShardBehind
        expr: max by (job) (leasekit_lag_seconds) > 600
        for: 5m
        labels:
          severity: page
        annotations:
          summary: A shard is ten minutes behind. Its handler fails, hangs or is too slow.

      - alert: LeasekitKeysFailing
        expr: min by (job) (leasekit_keys_failing) > 0
        for: 1h
        labels:
          severity: ticket
        annotations:
          summary: Some keys keep failing. leasekit doctor names them, with --scheduler NAME for a scheduler's.

      - alert: LeasekitHoldsLost
        expr: sum by (job) (increase(leasekit_lost_total[10m])) > 0
        for: 30m
        labels:
          severity: ticket
        annotations:
          summary: Holds keep ending under their handlers. Look for long pauses, or raise the lease duration.
