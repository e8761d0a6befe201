"""Sends a message and a reaction with Nextcloud's SDK under each secret, and prints the statuses."""

import json
import os
import sys

from nc_py_api import talk_bot

given = json.load(sys.stdin)
os.environ["NEXTCLOUD_URL"] = given["url"]
bot, statuses = talk_bot.TalkBot("/hook", "Cadre"), []
for secret in given["secrets"]:
    talk_bot.get_bot_secret = lambda _, secret=secret: secret.encode()
    statuses.append(bot.send_message("é 한", 1, token="room")[0].status_code)
    statuses.append(bot.react_to_message(1, "👍", token="room").status_code)
print(statuses)
