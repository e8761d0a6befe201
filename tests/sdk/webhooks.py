"""Varies one genuine webhook, and prints each variant with the verdict of the platform's SDK."""

import json
import sys
import time

from pywa.utils import webhook_updates_validator
from slack_sdk.signature import SignatureVerifier

given = json.load(sys.stdin)
secret, headers, body = given["secret"], dict(given["headers"]), given["body"]
cases = [(headers, body), (headers, body + " "), (headers, json.dumps(json.loads(body)))]
cases += [({**headers, name: value[:-1]}, body) for name, value in headers.items()]

if given["platform"] == "slack":
    challenge = json.dumps({"type": "url_verification", "challenge": "7"})
    for key, age, text in [(secret, 200, body), (secret, 400, body), (secret, -400, body), ("guess", 0, body), (secret, 0, challenge)]:
        sent = str(int(time.time()) - age)
        signature = SignatureVerifier(key).generate_signature(timestamp=sent, body=text)
        cases.append(({"x-slack-request-timestamp": sent, "x-slack-signature": signature}, text))

for headers, body in cases:
    if given["platform"] == "slack":
        valid = SignatureVerifier(secret).is_valid_request(body, headers)
    else:
        valid = webhook_updates_validator(secret, body.encode(), headers["x-hub-signature-256"])
    print(json.dumps({"headers": headers, "body": body, "valid": valid}))
