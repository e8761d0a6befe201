groups:
- name: cadre
  rules:
  - alert: CadreGatewayDown
    expr: >-
      absent(cadre_gateway_agents_connected)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No gateway replica is scraped
      description: "Nobody gets an answer. See `kubectl get cadregateway`."
  - alert: CadreNoLeader
    expr: >-
      absent(cadre_controller_leading == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No controller leads
      description: "Sleeping agents do not wake, and edits get no status. See the controller's log."
  - alert: CadreRequestsFail
    expr: >-
      sum(rate(cadre_gateway_requests_total{status="503"}[10m])) / sum(rate(cadre_gateway_requests_total[10m])) > 0.1
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: Over a tenth of requests get 503
      description: "The gateway's log says whether PostgreSQL or the API server is away."
  - alert: CadreModelCallsFail
    expr: >-
      sum(rate(cadre_gateway_model_calls_total{result="failed"}[10m])) / sum(rate(cadre_gateway_model_calls_total[10m])) > 0.25
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Over a quarter of model calls fail
      description: "The gateway's log names the namespaces and Providers."
  # A counter first appears at 1, which `increase` does not see.
  - alert: CadreDeadLetters
    expr: >-
      sum(increase(cadre_gateway_runs_total{result="dead"}[30m])) > 0 or
      sum(cadre_gateway_runs_total{result="dead"} unless cadre_gateway_runs_total{result="dead"} offset 30m)
    for: 0m
    labels: {severity: warning}
    annotations:
      summary: Messages were given up on
      description: "`cadre messages --state dead` lists those of a namespace."
  - alert: CadreBilledOverReservation
    expr: >-
      sum(increase(cadre_gateway_charges_total{result="overran"}[30m])) > 0 or
      sum(cadre_gateway_charges_total{result="overran"} unless cadre_gateway_charges_total{result="overran"} offset 30m)
    for: 0m
    labels: {severity: warning}
    annotations:
      summary: A provider billed more than was reserved
      description: "A cap may have been passed. The gateway's log has the call."
  - alert: CadreReconcilesFail
    expr: >-
      sum(rate(cadre_controller_reconciles_total{result="error"}[10m])) > 0.1
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: The controller keeps failing to reconcile
      description: "Its log names the objects."
  - alert: CadreTenantWithoutNamespace
    expr: >-
      max(cadre_gateway_unbound_tenants) > 0
    for: 1d
    labels: {severity: info}
    annotations:
      summary: The database has rows of a namespace that is gone
      description: "`cadre tenant list` shows them. Adopt or purge them."
