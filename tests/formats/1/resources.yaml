{
  "apiVersion": "v1",
  "items": [
    {
      "apiVersion": "cadre.dev/v1alpha1",
      "kind": "Company",
      "metadata": {
        "name": "default"
      },
      "spec": {
        "agentDefaults": {
          "model": "fake/small"
        },
        "session": {
          "reset": {
            "mode": "none"
          }
        }
      }
    },
    {
      "apiVersion": "cadre.dev/v1alpha1",
      "kind": "Provider",
      "metadata": {
        "name": "fake"
      },
      "spec": {
        "api": "anthropic-messages",
        "baseUrl": "http://127.0.0.1:36621/v1",
        "credentials": [
          {
            "secretKeyRef": {
              "key": "apiKey",
              "name": "key"
            }
          }
        ],
        "defaultPrice": {
          "input": 3,
          "output": 15
        }
      }
    },
    {
      "apiVersion": "cadre.dev/v1alpha1",
      "kind": "Agent",
      "metadata": {
        "name": "main"
      },
      "spec": {
        "workspace": {
          "skipBootstrap": true
        }
      }
    },
    {
      "apiVersion": "cadre.dev/v1alpha1",
      "kind": "Channel",
      "metadata": {
        "name": "bot"
      },
      "spec": {
        "baseUrl": "http://127.0.0.1:43095",
        "secretRef": {
          "name": "bot"
        },
        "type": "telegram"
      }
    },
    {
      "apiVersion": "cadre.dev/v1alpha1",
      "kind": "Issue",
      "metadata": {
        "name": "asking"
      },
      "spec": {
        "assignee": "main",
        "title": "Paint the fence"
      }
    },
    {
      "apiVersion": "cadre.dev/v1alpha1",
      "kind": "Issue",
      "metadata": {
        "name": "finished"
      },
      "spec": {
        "assignee": "main",
        "title": "Paint the fence"
      }
    },
    {
      "apiVersion": "cadre.dev/v1alpha1",
      "kind": "Budget",
      "metadata": {
        "name": "all"
      },
      "spec": {
        "limitCents": 100000,
        "period": "lifetime"
      }
    }
  ],
  "kind": "List",
  "metadata": {
    "resourceVersion": ""
  }
}
