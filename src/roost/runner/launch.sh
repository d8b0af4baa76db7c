#!/bin/bash
# Starts a runner on an execute host, with the first Python that is new enough, or else with one that the run offers.
export PATH="${PATH:-/usr/local/bin:/usr/bin:/bin}"
start() {
    # HTCondor may bring home a new file, but not a folder. An image may have no mkdir.
    "$1" -S -E -c 'import os, sys, zlib
os.makedirs("code", exist_ok=True)
with open("code/runner.pyz", "wb") as file:
    file.write(zlib.decompress(sys.stdin.buffer.read()))' < runner.packed || exit
    exec "$1" -S -E -X utf8 "$PWD/code/runner.pyz" "${@:2}"
}
for python in python3 python3.{14,13,12,11,10,9}; do
    if "$python" -S -E -c 'import sys; sys.exit(sys.version_info < (3, 9))' 2>/dev/null; then
        start "$python" "$@"
    fi
done
give_up() {
    while IFS='"' read -r name value _; do
        [ "$name" = "Machine = " ] && host=$value
    done < "$_CONDOR_MACHINE_AD"
    echo "roost: $host: $1" >&2
    exit 0
}

# A run that has `software` offers that Python. A wave brings it along, and any other job asks through Chirp.
if [ "$1" = chirp ]; then
    { read -r address port cookie || [ -n "$cookie" ]; } 2>/dev/null < "${_CONDOR_CHIRP_CONFIG:-.chirp.config}" ||
        give_up "Chirp is not available"
    if exec 3<> "/dev/tcp/${address//[][]/}/$port"; then
        echo "cookie $cookie" >&3 && read -r _ <&3 && echo "getfile python.tar.gz" >&3 && read -r size <&3
        case ${size:=-1} in
            -1 | -2 | -8) give_up "Chirp is not available" ;;
            -*) ;;
            *) head -c "$size" <&3 > python.tar.gz ;;
        esac
        exec 3>&-
    fi
fi
if [ -e python.tar.gz ]; then
    problem=$({ mkdir .python && tar -xzf python.tar.gz -C .python && .python/bin/python3 -S -E -c ''; } 2>&1) ||
        give_up "it has no python3 of version 3.9 or newer, and the one from software doesn't work there: $problem"
    rm python.tar.gz
    start "$PWD/.python/bin/python3" "$@"
fi
[ -n "$SINGULARITY_CONTAINER$APPTAINER_CONTAINER" ] && where="its container image"
give_up "${where:-it} has no python3 of version 3.9 or newer"
