#!/bin/sh
# Runs the bundled PostgreSQL in $PGDATA, which it sets up the first time. The password is set at each
# start, so that data which has outlived its Secret still opens.
set -eu
for folder in /usr/lib/postgresql/*/bin; do PATH=$PATH:$folder; done

if [ ! -d "$PGDATA" ]; then
    rm -rf "$PGDATA.new"
    initdb --pgdata "$PGDATA.new" --username outrigger --auth reject --encoding UTF8 --no-locale >/dev/null
    echo "host all outrigger all scram-sha-256" >"$PGDATA.new/pg_hba.conf"
    mv "$PGDATA.new" "$PGDATA"
fi
# Kubernetes makes a volume writable by its group, which PostgreSQL refuses.
chmod 700 "$PGDATA"
echo "ALTER ROLE outrigger PASSWORD '$(printf %s "$STORE_PASSWORD" | sed "s/'/''/g")'" | postgres --single postgres >/dev/null
exec postgres --listen_addresses='*' --unix_socket_directories= --max_connections=400
