# Private messages on Nostr. See docs/channels/nostr.md.
apiVersion: v1
kind: Secret
metadata:
  name: nostr
  labels: {cadre.dev/credential: "true"}
stringData:
  token: replace-me   # the bot's nsec
---
apiVersion: cadre.dev/v1alpha1
kind: Channel
metadata: {name: nostr}
spec:
  type: nostr
  secretRef: {name: nostr}
  relays: [wss://relay.example.com]
  allowFrom: [npub1n5dt4myl2u26zhrk9qjyzuy4rc8ct6rldr998y7nl87rlg36d8yqkyfl7x]
