# What `run` and `host` both know.
# shellcheck shell=bash disable=SC2034

BED=/run/bed
HOSTS=(alpha beta gamma)
NETWORKS=(10.77.0 10.78.0)

# number_of NAME: the last part of a machine's addresses.
number_of() {
    case $1 in
    head) echo 1 ;;
    alpha) echo 2 ;;
    beta) echo 3 ;;
    gamma) echo 4 ;;
    *) echo "The test cluster has no machine $1." >&2 && return 1 ;;
    esac
}

# become NAME: gives the namespaces of this shell a machine's name and its own empty disk.
become() {
    hostname "$1"
    mount -t tmpfs -o mode=755 "$1" /run/local
    export HOME=/run/local/home TMPDIR=/run/local/tmp
    mkdir -m 700 $HOME
    mkdir -m 1777 $TMPDIR
}

# await WHAT COMMAND...: waits until COMMAND succeeds; after 20 s, fails with the daemons' logs.
await() {
    local what=$1 deadline=$((SECONDS + 20))
    shift
    until "$@"; do
        if ((SECONDS > deadline)); then
            echo "The test cluster gave up waiting for $what." >&2
            tail -n 10 "$BED"/*.log >&2
            return 1
        fi
        sleep 0.02
    done
}
