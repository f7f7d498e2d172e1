#!/bin/sh
# Stands in front of node and its test runners. Package scripts often set NODE_OPTIONS, and so drop
# the preload: this puts it back.
bin=${0%/*}
preload="--require=${bin%/bin}/node/preload.cjs"
if [ "$JEV_HOOKS/bin" = "$bin" ]; then
    case "$NODE_OPTIONS" in
        *"$preload"*) ;;
        *) export NODE_OPTIONS="$preload $NODE_OPTIONS" ;;
    esac
fi
set -f
IFS=:
for entry in $PATH; do
    program=$entry/${0##*/}
    if [ "$entry" != "$bin" ] && [ -f "$program" ] && [ -x "$program" ]; then
        exec "$program" "$@"
    fi
done
echo "${0##*/}: not found" >&2
exit 127
