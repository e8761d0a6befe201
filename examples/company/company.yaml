# A company that works toward a goal. In a namespace of its own:
#   cadre credential set anthropic --from-env ANTHROPIC_API_KEY
#   kubectl apply -f examples/company
apiVersion: cadre.dev/v1alpha1
kind: Company
metadata: {name: default}
spec:
  displayName: Sheds & Co
  agentDefaults: {model: anthropic/claude-sonnet-4-6}
  goals:
  - name: launch
    title: Launch a website that sells garden sheds
    description: One static page is enough. Ask the board about matters of taste.
    owner: ceo
  projects:
  - {name: site, goal: launch}
