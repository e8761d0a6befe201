{{- /*
Definitions are templates, so that Helm upgrades them. That of CadreGateway must exist before this
release can make one, so it is in crds/, and the controller upgrades it.
*/}}
{{- range splitList "\n---\n" (.Files.Get "definitions.yaml") }}
{{- if ne (fromYaml .).spec.names.kind "CadreGateway" }}
---
{{ . }}
{{- end }}
{{- end }}
