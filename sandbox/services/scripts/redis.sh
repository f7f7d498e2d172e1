# Redis or Valkey. The image's entry point, if it has one, loads the modules that come with it.
server=$(program valkey-server redis-server)
client=$(program valkey-cli redis-cli)
"$(program docker-entrypoint.sh env)" "$server" --port "$PORT" --save '' &
await "$client" -p "$PORT" ping
