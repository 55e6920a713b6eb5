"""How long either port waits for a client."""

HANDSHAKE_S = 30
BODY_S = 60
# On HTTP. Over the minute for which proxies usually keep a connection, so they close it first.
IDLE_S = 65
