from timerd_client.v1.timers_pb2_grpc import *  # noqa: F403
