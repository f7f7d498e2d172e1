# Comes before each server's script. POSIX sh, since Alpine's images may have no bash.
set -eu
exec >>"$LOG" 2>&1
cd /tmp

# Prints the first of these names that is a program here.
program() {
  for name; do
    command -v "$name" >/dev/null && echo "$name" && return
  done
  echo "The image has none of these programs: $*" >&2
  return 1
}

# Repeats a command until it succeeds. Fails if the server, the last background job, has ended.
await() {
  until "$@" >/dev/null 2>&1; do
    kill -0 $! 2>/dev/null || exit 1
    sleep 0.02
  done
}
