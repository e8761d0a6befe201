{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata: {{- include "cadre.metadata" (dict "root" . "name" "cadre-controller") | nindent 2 }}
spec:
  selector: {app.kubernetes.io/name: cadre-controller}
  ports:
  - {name: metrics, port: 9090}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "cadre.metadata" (dict "root" . "name" "cadre") | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchExpressions:
    - {key: app.kubernetes.io/name, operator: In, values: [cadre-controller, cadre-gateway]}
  endpoints:
  - port: metrics
{{- end }}
