from timerd_client.v1.timers_pb2 import *  # noqa: F403
