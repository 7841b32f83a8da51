# PostgreSQL, for the store.

# run_postgres FOLDER PORT becomes a server, and first makes its database if the folder has none.
run_postgres() {
  local folder=$1 port=$2 bin as=()
  bin=$(dirname "$(readlink -f "$(tool postgres)")")
  # It refuses to run as root. In a user namespace it has another id, and can still read root's folders.
  [ "$(id -u)" -ne 0 ] || as=(unshare --user --map-user=65534 --map-group=65534)
  [ -f "$folder/PG_VERSION" ] ||
    "${as[@]}" "$bin/initdb" --pgdata "$folder" --username bufferbridge --auth trust --encoding UTF8 --no-locale --no-sync >&2
  exec "${as[@]}" "$bin/postgres" -D "$folder" -p "$port" -h 127.0.0.1 -k '' -c max_connections=300
}

up_postgres() {
  tool postgres >/dev/null
  launch postgres server 5433 'ready to accept connections' "$here/stack" postgres "$state/postgres/data" 5433
}
