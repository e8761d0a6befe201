# A bot in one conversation of Nextcloud Talk. See docs/channels/nextcloud-talk.md.
apiVersion: v1
kind: Secret
metadata:
  name: nextcloud-talk
  labels: {cadre.dev/credential: "true"}
stringData:
  token: replace-me   # the secret that the bot was installed with
---
apiVersion: cadre.dev/v1alpha1
kind: Channel
metadata: {name: nextcloud-talk}
spec:
  type: nextcloud-talk
  secretRef: {name: nextcloud-talk}
  baseUrl: https://cloud.example.com
  groups: [{id: n3xtc10u2, requireMention: false}]
  groupAllowFrom: [person1]
