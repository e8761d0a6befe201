#!/bin/sh
# Sets up a throwaway Gitea at an address of this machine, prints the token of its admin `owner`, and serves until SIGTERM.
#
#   gitea.sh HOST PORT
set -eu
# As root the tests run this as `nobody`, who may not be able to walk the path to their own folders.
HOME=$(mktemp -d)
export HOME
cd "$HOME"
server=
trap 'kill -KILL "$server" 2>/dev/null || true; wait; rm -rf "$HOME"' EXIT
trap exit TERM INT
USER=$(id -un)
export USER

cat >app.ini <<SETTINGS
RUN_USER = $USER
[server]
HTTP_ADDR = $1
HTTP_PORT = $2
ROOT_URL = http://$1:$2/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[log]
LEVEL = Warn
SETTINGS

set -- -w "$HOME" -c "$HOME/app.ini"
gitea "$@" migrate
gitea "$@" admin user create --admin --username owner --email owner@example.com \
    --random-password --must-change-password=false --access-token >created
sed -n 's/^Access token .* /token: /p' created
gitea "$@" web &
server=$!
wait
