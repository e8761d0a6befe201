"""Varies one genuine webhook, and prints each variant with the verdict of the platform's SDK.

Each SDK is imported where it is used, since some take seconds.
"""

import asyncio
import base64
import hashlib
import json
import logging
import sys
import time

import jwt

given = json.load(sys.stdin)
spec, secret, headers, body = given["spec"], given["secret"], dict(given["headers"]), given["body"]
cases = [(headers, body), (headers, body + " "), (headers, json.dumps(json.loads(body)))]
cases += [({**headers, name: value[:-8]}, body) for name, value in headers.items()]
answers = {}
logging.disable()


def slack():
    from slack_sdk.signature import SignatureVerifier

    challenge = json.dumps({"type": "url_verification", "challenge": "7"})
    answers[challenge] = "7"
    for key, age, text in [(secret, 200, body), (secret, 400, body), (secret, -400, body), ("guess", 0, body), (secret, 0, challenge)]:
        sent = str(int(time.time()) - age)
        signature = SignatureVerifier(key).generate_signature(timestamp=sent, body=text)
        cases.append(({"x-slack-request-timestamp": sent, "x-slack-signature": signature}, text))
    return lambda headers, body: SignatureVerifier(secret).is_valid_request(body, headers)


def whatsapp():
    from pywa.utils import webhook_updates_validator

    return lambda headers, body: webhook_updates_validator(secret, body.encode(), headers["x-hub-signature-256"])


def line():
    from linebot.v3.webhook import SignatureValidator

    return lambda headers, body: SignatureValidator(secret).validate(body, headers["x-line-signature"])


def feishu():
    from Crypto.Cipher import AES
    from Crypto.Util.Padding import pad
    from lark_oapi import EventDispatcherHandler, RawRequest

    for key in [secret, "guess"]:
        cipher = AES.new(hashlib.sha256(key.encode()).digest(), AES.MODE_CBC)
        event = json.dumps({"type": "url_verification", "challenge": "7-a", "token": "verify"}).encode()
        cases.append(({}, json.dumps({"encrypt": base64.b64encode(cipher.iv + cipher.encrypt(pad(event, 16))).decode()})))
    answers[cases[-2][1]] = '{"challenge":"7-a"}'
    cases.append(({}, body))
    handler = EventDispatcherHandler.builder(secret, "verify").register_p2_im_message_receive_v1(lambda _: None).build()

    def check(headers, body):
        request = RawRequest()
        request.body, request.headers = body.encode(), {name.title(): value for name, value in headers.items()}
        return handler.do(request).status_code == 200

    return check


def vary_token(*changes):
    claims, now = jwt.decode(headers["authorization"][7:], options={"verify_signature": False}), int(time.time())
    changes += ({"aud": "another"}, {"iss": "https://another.example"}, {"exp": now - 200}, {"exp": now - 400}, {"nbf": now + 400})
    tokens = [jwt.encode({**claims, **change}, given["key"], "RS256", {"kid": "first"}) for change in changes]
    tokens += [jwt.encode(claims, given["key"], "RS256", {"kid": "another"}), jwt.encode(claims, None, "none", {"kid": "first"})]
    tokens += [jwt.encode(claims, "a guess that is long enough for HMAC", "HS256", {"kid": "first"})]
    cases.extend(({"authorization": f"Bearer {token}"}, body) for token in tokens)


def msteams():
    from botframework.connector.auth import ChannelValidation, SimpleCredentialProvider

    vary_token({"serviceurl": "https://another.example/"}, {"serviceurl": None})
    for change in [{"serviceUrl": "https://another.example/"}, {"channelId": "directline"}]:
        cases.append((headers, json.dumps({**json.loads(body), **change})))
    ChannelValidation.open_id_metadata_endpoint = spec["keysUrl"]

    def check(headers, body):
        activity, app = json.loads(body), SimpleCredentialProvider(spec["appId"], "")
        authenticate = ChannelValidation.authenticate_channel_token_with_service_url
        return asyncio.run(authenticate(headers["authorization"], app, activity["serviceUrl"], activity["channelId"]))

    return check


def googlechat():
    from google.auth.transport.requests import Request
    from google.oauth2 import id_token

    chat, add_on = "chat@system.gserviceaccount.com", "service-{}@gcp-sa-gsuiteaddons.iam.gserviceaccount.com"
    vary_token({"email": chat}, {"email": add_on.format(7)}, {"email": "someone@example.com"})
    id_token._GOOGLE_OAUTH2_CERTS_URL = spec["keysUrl"]

    # The library checks the token, and Google's instructions leave its issuer or its email to the caller.
    def check(headers, _):
        token = headers["authorization"][7:]
        if spec["webhookUrl"]:
            return id_token.verify_oauth2_token(token, Request(), spec["webhookUrl"])["email"] in [chat, add_on.format(spec["appId"])]
        return id_token.verify_token(token, Request(), spec["appId"], spec["keysUrl"])["iss"] == chat

    return check


check = globals()[spec["type"]]()
for headers, body in cases:
    try:
        valid, why = bool(check(headers, body)), None
    except Exception as error:  # noqa: BLE001 - each SDK refuses in its own way
        valid, why = False, repr(error)
    print(json.dumps({"headers": headers, "body": body, "valid": valid, "why": why, "answer": answers.get(body)}))
