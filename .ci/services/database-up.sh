#!/usr/bin/env bash
# Start (or stop) a private PostgreSQL or MariaDB server on loopback, for tests.
# Needs root on Debian 12.
#
#   export TEST_POSTGRESQL=$(database-up.sh STATE_DIR postgresql)   # start; prints its URL
#   export TEST_MARIADB=$(database-up.sh STATE_DIR mariadb)
#   database-up.sh STATE_DIR down                                   # stop it
#
# Idempotent. The URL's user may do anything, and has a throwaway password. The data is never
# flushed to disk. The server runs as `nobody`, so every folder above STATE_DIR must be searchable
# by everyone.
set -euo pipefail
. "$(dirname "$0")/apt.sh"
usage="usage: database-up.sh STATE_DIR postgresql|mariadb|down"
state=$(realpath -m "${1:?$usage}")
kind=${2:?$usage}
export PATH="$PATH:/usr/sbin:/sbin"

# True only if the pid file names a live process started for this folder.
running() {
  pid=$(cat "$state/pid" 2>/dev/null) && grep -qaF "$state/" "/proc/$pid/cmdline" 2>/dev/null
}

case $kind in
  down)
    running || exit 0
    kill -QUIT "$pid"  # Both servers end on it without waiting for their clients.
    for _ in $(seq 200); do running || exit 0; sleep 0.1; done
    exit 1;;
  postgresql) packages=(postgresql-15) port=15432;;
  mariadb) packages=(mariadb-server-core mariadb-client-core) port=13306;;
  *) echo "$usage" >&2; exit 2;;
esac

if running; then cat "$state/url"; exit 0; fi
install_packages "${packages[@]}"
mkdir -p "$state"; rm -rf "$state/data"; chown nobody "$state"; cd "$state"
while grep -q "$(printf ':%04X ' $port)" /proc/net/tcp; do port=$((port + 1)); done
password=$(head -c 12 /dev/urandom | od -An -tx1 | tr -d ' \n')
nobody=(setpriv --reuid=nobody --regid=nogroup --clear-groups)

start_postgresql() {
  local bin=/usr/lib/postgresql/15/bin
  echo "$password" >password
  "${nobody[@]}" $bin/initdb --pgdata="$state/data" --username=tester --pwfile=password \
    --auth=scram-sha-256 --encoding=UTF8 --locale=C.UTF-8 --no-sync >log 2>&1
  setsid "${nobody[@]}" $bin/postgres -D "$state/data" -p $port -h 127.0.0.1 -k "" -c fsync=off \
    -c external_pid_file="$state/pid" >>log 2>&1 </dev/null &
  url=postgresql://tester:$password@127.0.0.1:$port/postgres
  ready=($bin/pg_isready --host=127.0.0.1 --port=$port)
}

start_mariadb() {
  local options=(--no-defaults --datadir="$state/data" --innodb-log-file-size=8M
    --innodb-flush-log-at-trx-commit=0 --skip-name-resolve --character-set-server=utf8mb4)
  "${nobody[@]}" mariadb-install-db "${options[@]}" --skip-test-db >log 2>&1
  printf '%s\n' "CREATE USER tester@'127.0.0.1' IDENTIFIED BY '$password';" \
    "GRANT ALL ON *.* TO tester@'127.0.0.1' WITH GRANT OPTION;" >init.sql
  setsid "${nobody[@]}" mariadbd "${options[@]}" --bind-address=127.0.0.1 --port=$port \
    --socket="$state/socket" --pid-file="$state/pid" --init-file="$state/init.sql" \
    >>log 2>&1 </dev/null &
  url=mariadb+pymysql://tester:$password@127.0.0.1:$port/mysql
  ready=(mariadb --no-defaults --host=127.0.0.1 --port=$port --user=tester --password="$password"
    --execute="SELECT 1")
}

trap 'tail -n 20 "$state/log" >&2' EXIT
"start_$kind"
for _ in $(seq 300); do
  if "${ready[@]}" >/dev/null 2>&1; then trap - EXIT; echo "$url" | tee url; exit 0; fi
  sleep 0.2
done
echo "$kind did not come up:" >&2; exit 1
