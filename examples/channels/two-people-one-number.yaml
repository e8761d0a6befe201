# Two people write to one WhatsApp number. Each has an agent, and so a memory, of their own.
# It needs a Provider `anthropic`. Put your own ids and secrets in first.
apiVersion: v1
kind: Secret
metadata:
  name: whatsapp
  labels: {cadre.dev/credential: "true"}
stringData: {token: replace-me, signingSecret: replace-me, verifyToken: replace-me}
---
apiVersion: cadre.dev/v1alpha1
kind: Channel
metadata: {name: whatsapp}
spec:
  type: whatsapp
  phoneNumberId: "106540352242922"
  secretRef: {name: whatsapp}
  dmPolicy: allowlist
  owners: ["+15555550101", "+15555550102"]
  unmatched: hold
---
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: alex}
spec:
  model: anthropic/claude-sonnet-4-6
---
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: mia}
spec:
  model: anthropic/claude-sonnet-4-6
---
apiVersion: cadre.dev/v1alpha1
kind: Binding
metadata: {name: alex}
spec:
  agent: alex
  match:
    channel: whatsapp
    peer: {kind: direct, id: "+15555550101"}
---
apiVersion: cadre.dev/v1alpha1
kind: Binding
metadata: {name: mia}
spec:
  agent: mia
  match:
    channel: whatsapp
    peer: {kind: direct, id: "+15555550102"}
