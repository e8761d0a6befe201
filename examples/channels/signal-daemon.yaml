# signal-cli for the Channel of signal.yaml. The daemon asks for no password, so it listens only
# within its pod, behind a proxy that asks for the Secret's token. See docs/channels/signal.md.
apiVersion: v1
kind: ConfigMap
metadata: {name: signal-cli}
data:
  default.conf.template: |
    server {
      listen 8080;
      client_max_body_size 32m;
      if ($http_authorization != "Bearer ${TOKEN}") { return 401; }
      location / {
        proxy_pass http://127.0.0.1:7583;
        proxy_http_version 1.1;
        proxy_buffering off;
      }
    }
---
apiVersion: v1
kind: Service
metadata: {name: signal-cli}
spec:
  selector: {app: signal-cli}
  ports: [{port: 8080}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: signal-cli}
spec:
  serviceName: signal-cli
  replicas: 1   # one process locks an account's data
  selector:
    matchLabels: {app: signal-cli}
  template:
    metadata:
      labels: {app: signal-cli}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: daemon
        image: ghcr.io/asamk/signal-cli:latest   # Signal's servers refuse a version that is some months old
        # With on-connection, Signal keeps the messages while the gateway is away.
        args: [daemon, "--http=127.0.0.1:7583", --receive-mode=on-connection, --no-receive-stdout]
        securityContext: {runAsUser: 1000, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        volumeMounts: [{name: data, mountPath: /var/lib/signal-cli}]
      - name: proxy
        image: nginxinc/nginx-unprivileged:stable-alpine
        env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: signal, key: token}}}]
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        volumeMounts: [{name: proxy, mountPath: /etc/nginx/templates}]
      volumes: [{name: proxy, configMap: {name: signal-cli}}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: 1Gi}}
