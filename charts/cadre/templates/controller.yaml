{{- $image := printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "cadre.metadata" (dict "root" . "name" "cadre-controller") | nindent 2 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: cadre-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cadre-controller}
    spec:
      serviceAccountName: cadre-controller
      enableServiceLinks: false
      securityContext: {{- include "cadre.podSecurity" 65532 | nindent 8 }}
      {{- include "cadre.pullSecrets" . | nindent 6 }}
      {{- with .Values.controller.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.controller.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      containers:
      - name: controller
        image: {{ quote $image }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        command: [/usr/local/bin/cadre, controller]
        args:
        - --namespace={{ .Release.Namespace }}
        - {{ print "--image=" $image | quote }}
        - --image-pull-policy={{ .Values.image.pullPolicy }}
        {{- range .Values.image.pullSecrets }}
        - {{ print "--image-pull-secret=" . | quote }}
        {{- end }}
        - --upgrade-definition
        env:
        - name: CADRE_IDENTITY
          valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}
        ports:
        - {name: metrics, containerPort: 9090}
        livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5, failureThreshold: 6}
        readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5, periodSeconds: 2}
        resources: {{ toJson .Values.controller.resources }}
        securityContext: {{- include "cadre.containerSecurity" . | nindent 10 }}
