# shellcheck shell=bash
# What every install must be able to do.
# shellcheck source=.ci/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/lib.sh"
from_debian curl
# Outside the checkout, and with only what is committed.
checkout=$work/checkout
git clone --quiet . "$checkout"
cd "$work"
unset PYTHONPATH

# install ENVIRONMENT REQUIREMENT
install() {
    python3 -m venv --without-pip "$1"
    python3 -m pip --python "$1/bin/python" install --quiet --disable-pip-version-check "$2"
}

start() {
    rm -f log
    "$1/bin/timerd" serve --listen 127.0.0.1:0 --http 127.0.0.1:0 --data "$1/data" 2>log &
    daemon=$!
    await_ready "$daemon" log
}

stop() {
    kill -TERM "$daemon"
    wait "$daemon" || fail "exit code $? after SIGTERM: $(cat log)"
}

# served PATH FILE
served() {
    curl --silent --show-error --fail --noproxy '*' "http://$http$1" | cmp - "$2"
}

use_from_python() {
    timeout 60 "$1/bin/python" - "$grpc" <<'PYTHON'
import sys

from timerd_client import Client

with Client(sys.argv[1]) as timers:
    timers.schedule("carts", after=0.1, payload={"cart": 42})
    for event in timers.subscribe("carts"):
        with event:
            assert event.json() == {"cart": 42}, event
        break
    else:
        sys.exit("no event came")
PYTHON
}

main_job() {
    start "$1"
    local timerd=("$1/bin/timerd" --address "$grpc") console=$checkout/timerd/api/console file
    "${timerd[@]}" schedule check --in 100ms --id first-timer
    expect_event first-timer "${timerd[@]}"
    "${timerd[@]}" preview --cron '0 9 * * MON' --timezone Europe/Berlin >/dev/null
    use_from_python "$1"
    served / "$console/index.html"
    for file in $(git -C "$console" ls-files '*.js' '*.css' '*.svg'); do
        served "/console/$file" "$console/$file"
    done
    stop
}
