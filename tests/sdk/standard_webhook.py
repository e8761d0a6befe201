"""Prints the headers of a webhook as JSON, signed by the Standard Webhooks library. The body is read from standard input.

standard_webhook.py SECRET ID SECONDS_AGO
"""

import json
import sys
from datetime import UTC, datetime, timedelta

from standardwebhooks.webhooks import Webhook

secret, message_id, seconds_ago = sys.argv[1:]
sent_at = datetime.now(UTC) - timedelta(seconds=int(seconds_ago))
headers = {
    "webhook-id": message_id,
    "webhook-timestamp": str(int(sent_at.timestamp())),
    "webhook-signature": Webhook(secret).sign(message_id, sent_at, sys.stdin.read()),
}
print(json.dumps(headers))
