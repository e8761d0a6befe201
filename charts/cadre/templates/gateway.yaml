apiVersion: cadre.dev/v1alpha1
kind: CadreGateway
metadata: {{- include "cadre.metadata" (dict "root" . "name" "default" "cluster" true) | nindent 2 }}
spec:
  replicas: {{ .Values.gateway.replicas }}
  database:
    secretKeyRef: {name: {{ .Values.database.existingSecret | default "cadre-postgresql" | quote }}, key: uri}
    bundled: {{ empty .Values.database.existingSecret }}
  {{- range $field, $value := omit .Values.gateway "replicas" }}
  {{- with $value }}
  {{ $field }}: {{ toJson . }}
  {{- end }}
  {{- end }}
