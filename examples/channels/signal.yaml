# A Signal number, through the daemon of signal-daemon.yaml. See docs/channels/signal.md.
apiVersion: v1
kind: Secret
metadata:
  name: signal
  labels: {cadre.dev/credential: "true"}
stringData:
  token: replace-me   # a random word, which the daemon's proxy asks for
---
apiVersion: cadre.dev/v1alpha1
kind: Channel
metadata: {name: signal}
spec:
  type: signal
  secretRef: {name: signal}
  baseUrl: http://signal-cli.acme:8080   # the Service, in this namespace
  phoneNumber: "+15555550199"
  allowFrom: ["+1 555 555 0101"]
