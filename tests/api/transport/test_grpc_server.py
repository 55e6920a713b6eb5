"""The standard services beside timerd's own on the gRPC port."""

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)


def test_health_and_reflection_are_on(daemon):
    with grpc.insecure_channel(daemon.address, [("grpc.enable_http_proxy", 0)]) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        reflection = ProtoReflectionDescriptorDatabase(channel)
        assert answer.status == answer.SERVING
        assert "timerd.v1.TimerService" in reflection.get_services()
        assert reflection.FindFileContainingSymbol("timerd.v1.TimerService").package == "timerd.v1"
