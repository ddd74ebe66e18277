# Alerts for the Prometheus that scrapes the generator, in the core cluster.
groups:
  - name: kinform-protect-core
    rules:
      - alert: KinformCellSilent
        expr: min by (cell) (kinform_protect_cell_alive{component="monitor"}) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The aggregator of cell {{ $labels.cell }} is silent, so its counts may be out of date.
          runbook: docs/protection-runbook.md#kinformcellsilent

      - alert: KinformProtectorInvalid
        expr: max(kinform_protect_invalid_protectors{component="monitor"}) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A PodProtector has an invalid selector.
          runbook: docs/protection-runbook.md#kinformprotectorinvalid

      - alert: KinformProtectorIneffective
        expr: max by (problem) (kinform_protect_problems{problem=~"not-counted|no-pods"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A PodProtector has the problem {{ $labels.problem }}.
          runbook: docs/protection-runbook.md#kinformprotectorineffective

      - alert: KinformBelowMinimum
        expr: max by (protector) (kinform_protector_available < kinform_protector_min_available)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The PodProtector {{ $labels.protector }} has fewer available pods than its minimum.
          runbook: docs/protection-runbook.md#kinformbelowminimum

      - alert: KinformReservationStuck
        expr: max by (protector) (kinform_protector_oldest_reservation_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The PodProtector {{ $labels.protector }} has a reservation that no aggregator releases.
          runbook: docs/protection-runbook.md#kinformreservationstuck

      - alert: KinformCoreCacheStale
        expr: max by (component, resource) (kinform_cache_stale{component=~"generator|monitor"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.component }} cannot watch {{ $labels.resource }}.
          runbook: docs/protection-runbook.md#kinformcorecachestale

      - alert: KinformMonitorAbsent
        expr: absent(kinform_protect_problems)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: No generator reports on the PodProtectors, so the alerts on them cannot fire.
          runbook: docs/protection-runbook.md#kinformmonitorabsent
