"""Verifies a receipt with securesystemslib, and prints its payload.

Usage: verify_receipt.py RECEIPT KEYS
"""

import json
import sys
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_public_key
from securesystemslib.dsse import Envelope
from securesystemslib.signer import Key, SSlibKey


def main() -> None:
    receipt, published = (json.loads(Path(name).read_text()) for name in sys.argv[1:])
    keys: list[Key] = []
    for entry in published["keys"]:
        public_key = load_pem_public_key(entry["publicKey"].encode())
        keys.append(SSlibKey.from_crypto(public_key, keyid=entry["keyid"]))
    envelope = Envelope.from_dict(receipt)
    envelope.verify(keys, threshold=1)
    sys.stdout.buffer.write(envelope.payload)


if __name__ == "__main__":
    main()
