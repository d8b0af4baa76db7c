#!/bin/bash
# Starts a runner on an execute host, with the first Python that is new enough.
export PATH="${PATH:-/usr/local/bin:/usr/bin:/bin}"
for python in python3 python3.{14,13,12,11,10,9}; do
    if "$python" -S -E -c 'import sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null; then
        exec "$python" -S -E -X utf8 "$PWD/runner.pyz" "$@"
    fi
done
while IFS='"' read -r name value _; do
    [ "$name" = "Machine = " ] && host=$value
done < "$_CONDOR_MACHINE_AD"
echo "roost: $host: it has no python3 of version 3.9 or newer" >&2
