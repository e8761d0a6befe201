# An application sends its customers' messages with one token, and names the customer in `user`.
# Bindings choose the agent. Put a long random token and your OpenAI key in the Secret first.
apiVersion: v1
kind: Secret
metadata:
  name: example-support
  labels: {cadre.dev/credential: "true"}
stringData: {token: replace-me, openai: replace-me}
---
apiVersion: cadre.dev/v1alpha1
kind: Provider
metadata: {name: openai}
spec:
  credentials:
  - secretKeyRef: {name: example-support, key: openai}
    agents: [front-desk, concierge]
---
apiVersion: cadre.dev/v1alpha1
kind: Channel
metadata: {name: website}
spec:
  type: api
  accountId: website
  secretRef: {name: example-support}
  unmatched: hold
---
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: front-desk}
spec:
  model: openai/gpt-5.4
  instructions: Answer questions about our shop.
---
apiVersion: cadre.dev/v1alpha1
kind: Agent
metadata: {name: concierge}
spec:
  model: openai/gpt-5.4
  instructions: You look after our largest customer.
---
apiVersion: cadre.dev/v1alpha1
kind: Binding
metadata: {name: website}
spec:
  agent: front-desk
  match: {channel: api, accountId: website}
---
apiVersion: cadre.dev/v1alpha1
kind: Binding
metadata: {name: largest-customer}
spec:
  agent: concierge
  match:
    channel: api
    accountId: website
    peer: {kind: direct, id: "1042"}
