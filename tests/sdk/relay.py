"""Runs the Nostr relay of nostr-sdk on a port of loopback. It shows a wrap only to its recipient, 20 at a time."""

import asyncio
import sys

from nostr_sdk import LocalRelayBuilder, RateLimit


async def main():
    builder = LocalRelayBuilder().addr("127.0.0.1").port(int(sys.argv[1])).auth_dm(True).default_filter_limit(20)
    relay = builder.rate_limit(RateLimit(max_reqs=20, notes_per_minute=600)).build()
    await relay.run()
    print("ready", flush=True)
    await asyncio.Event().wait()


asyncio.run(main())
