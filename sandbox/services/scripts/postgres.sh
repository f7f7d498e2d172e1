# The arguments are further options for initdb.
for folder in /usr/lib/postgresql/*/bin; do PATH=$folder:$PATH; done
export PGDATA=/tmp/data PGPORT="$PORT" PGUSER="$POSTGRES_USER" LANG="${LANG:-en_US.utf8}"

printf '%s\n' 'local all all trust' "host all all all $POSTGRES_HOST_AUTH_METHOD" \
  "host replication all all $POSTGRES_HOST_AUTH_METHOD" >hba.conf

serve() {
  "$@" -c hba_file=/tmp/hba.conf -c 'listen_addresses=*' -c max_wal_size=128MB \
    -c fsync=off -c full_page_writes=off &
  await pg_isready --host=127.0.0.1 --username=postgres --dbname=postgres
}

# An image such as PostGIS's adds to the first database through scripts that its entry point runs.
if [ -n "$(ls /docker-entrypoint-initdb.d 2>/dev/null)" ]; then
  serve docker-entrypoint.sh postgres
  exit
fi

if [ -n "$POSTGRES_PASSWORD" ]; then
  printf '%s\n' "$POSTGRES_PASSWORD" >password
  set -- --pwfile=password "$@"
fi
if [ "$POSTGRES_HOST_AUTH_METHOD" = scram-sha-256 ]; then
  set -- --auth-host=scram-sha-256 "$@" # before version 14, it would be stored as MD5
fi
initdb --username="$POSTGRES_USER" --auth-local=trust --nosync "$@"
serve postgres
if [ "$POSTGRES_DB" != postgres ]; then
  createdb --maintenance-db=postgres -- "$POSTGRES_DB"
fi
