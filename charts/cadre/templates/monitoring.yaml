{{- if .Values.serviceMonitor.alerts }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "cadre.metadata" (dict "root" . "name" "cadre") | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.serviceMonitor.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "cadre.metadata" (dict "root" . "name" "cadre-dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  cadre.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
