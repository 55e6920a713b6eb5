# shellcheck shell=bash
# What the scripts beside this one share. Each starts in the repository's root, with an empty
# folder in $work that is removed at the end, as are its background jobs.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
unset "${!TIMERD_@}"

cache=${XDG_CACHE_HOME:-$HOME/.cache}/timerd-ci
work=$(mktemp -d)
mkdir -p "$cache"

clean_up() {
    jobs -pr | xargs -r kill || true
    wait
    rm -rf "$work"
}
trap clean_up EXIT

step() { echo "== $*"; }

fail() {
    echo "$0: $*" >&2
    exit 1
}

# from_debian PACKAGE...
from_debian() {
    dpkg --status "$@" >/dev/null 2>&1 && return
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install \
        --no-install-recommends "$@" >/dev/null
}

# from_conda PROGRAM PACKAGE
from_conda() {
    [ -x "$cache/$2/bin/$1" ] || micromamba create -qy -p "$cache/$2" -c conda-forge "$2"
    PATH=$cache/$2/bin:$PATH
}

# await_ready PID LOG: waits for that daemon, and sets $grpc and $http to its addresses.
await_ready() {
    local line deadline=$((SECONDS + 120))
    until line=$(grep -sm1 '"event": \?"ready"' "$2"); do
        { kill -0 "$1" && ((SECONDS < deadline)); } || fail "the daemon did not start: $(cat "$2")"
        sleep 0.2
    done
    # shellcheck disable=SC2034
    read -r grpc http < <(
        python3 -c 'import json, sys; print("{grpc} {http}".format(**json.loads(sys.argv[1])))' "$line"
    )
}

# expect_event TEXT TIMERD...: the next event of the callback "check" must hold TEXT.
expect_event() {
    local event
    event=$(timeout 60 "${@:2}" subscribe check --count 1 --json)
    [[ $event == *"$1"* ]] || fail "expected an event with $1, got: $event"
}
