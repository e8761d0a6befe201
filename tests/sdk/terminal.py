"""Runs a command at a terminal, answers each of its prompts, and prints all that it wrote."""

import json
import os
import pty
import sys
import time

answers = json.load(sys.stdin)
child, terminal = pty.fork()
if child == 0:
    os.execv(sys.argv[1], sys.argv[1:])

written = b""
for prompt, answer in answers:
    start = len(written)
    while prompt.encode() not in written[start:]:
        written += os.read(terminal, 4096)
    time.sleep(0.2)
    os.write(terminal, answer.encode() + b"\r")
try:
    while piece := os.read(terminal, 4096):
        written += piece
except OSError:
    pass  # The command has ended.
sys.stdout.buffer.write(written)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
