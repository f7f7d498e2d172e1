# MySQL or MariaDB. $SQL makes the accounts and the database.
server=$(program mariadbd mysqld)
client=$(program mariadb mysql)
set -- --no-defaults --datadir=/tmp/data --innodb-use-native-aio=0 --innodb-flush-method=fsync \
  --innodb-flush-log-at-trx-commit=0 --innodb-doublewrite=0 --skip-name-resolve

case $("$server" --no-defaults --version) in
*MariaDB*)
  set -- "$@" --character-set-server=utf8mb4 --innodb-log-file-size=16M
  "$(program mariadb-install-db mysql_install_db)" "$@" \
    --auth-root-authentication-method=normal --skip-test-db
  ;;
*)
  set -- "$@" --skip-log-bin --loose-mysqlx=OFF --secure-file-priv=NULL
  "$server" "$@" --initialize-insecure
  ;;
esac

sql() { "$client" --no-defaults --socket=/tmp/socket --user=root "$@" mysql; }

"$server" "$@" --port="$PORT" --socket=/tmp/socket --pid-file=/tmp/pid &
await sql --execute='SELECT 1'
if [ -z "$SKIP_ZONES" ]; then
  "$(program mariadb-tzinfo-to-sql mysql_tzinfo_to_sql)" /usr/share/zoneinfo 2>/dev/null |
    sql --force || true # some versions trip over one of the zones
fi
# Binary mode turns off the client's own commands, such as `\!`.
printf '%s\n' "$SQL" | sql --binary-mode --default-character-set=utf8mb4
