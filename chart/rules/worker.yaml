# Alerts for the Prometheus that scrapes a worker cluster's aggregator and webhook.
groups:
  - name: kinform-protect-worker
    rules:
      - alert: KinformCellCountedAsEmpty
        expr: min by (cell) (kinform_protect_cell_alive{component="webhook"}) == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The webhook counts cell {{ $labels.cell }} as empty, because it is silent.
          runbook: docs/protection-runbook.md#kinformcellcountedasempty

      - alert: KinformWorkerCacheStale
        expr: max by (component, resource) (kinform_cache_stale{component=~"aggregator|webhook"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The {{ $labels.component }} cannot watch {{ $labels.resource }}.
          runbook: docs/protection-runbook.md#kinformworkercachestale

      - alert: KinformDeletionsDenied
        expr: |
          sum by (protector) (
            rate(kinform_protect_denials_total{enforced="true", reason!~"error|disruption-budget"}[10m])
          ) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The PodProtector {{ $labels.protector }} has been denying deletions for a long time.
          runbook: docs/protection-runbook.md#kinformdeletionsdenied

      - alert: KinformWebhookErrors
        expr: sum(rate(webhook_request_count{status="Error"}[5m])) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: The webhook cannot check deletions.
          runbook: docs/protection-runbook.md#kinformwebhookerrors

      - alert: KinformWebhookRefusesRequests
        expr: sum by (error) (rate(webhook_http_error[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The webhook refuses requests with the error {{ $labels.error }}.
          runbook: docs/protection-runbook.md#kinformwebhookrefusesrequests

      - alert: KinformRecountsFailing
        expr: sum by (error) (rate(aggregator_reconcile_count{error!~"nil|ConflictError"}[5m])) > 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: The aggregator fails to recount a PodProtector, with the error {{ $labels.error }}.
          runbook: docs/protection-runbook.md#kinformrecountsfailing

      - alert: KinformAggregatorAbsent
        expr: absent(leader_heartbeat{elector_name="aggregator"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No aggregator leads.
          runbook: docs/protection-runbook.md#kinformaggregatorabsent

      - alert: KinformWebhookAbsent
        expr: absent(kinform_protect_enforcing)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No webhook is running.
          runbook: docs/protection-runbook.md#kinformwebhookabsent

      - alert: KinformDryRunLeftOn
        expr: min(kinform_protect_enforcing) == 0
        for: 1d
        labels: { severity: warning }
        annotations:
          summary: The webhook is in dry-run mode, so no pod is protected.
          runbook: docs/protection-runbook.md#kinformdryrunlefton
