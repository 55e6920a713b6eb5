"""A scripted gRPC server in the place of a daemon."""

import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

from tests.harness import PATIENCE, seconds
from timerd_client.v1 import timers_pb2 as pb
from timerd_client.v1 import timers_pb2_grpc


class FakeNode(timers_pb2_grpc.TimerServiceServicer):
    """Stands in for a daemon in the states that a real one cannot be put in at will."""

    def __init__(self):
        self.owner = None
        self.refusals = 0
        self.heartbeat = 60
        self.messages = []
        self.subscribed = threading.Semaphore(0)
        self._drained = threading.Event()
        self.server = grpc.server(ThreadPoolExecutor(8))
        timers_pb2_grpc.add_TimerServiceServicer_to_server(self, self.server)
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def Pipeline(self, requests, context):
        context.send_initial_metadata([("timerd-owner", self.owner or self.address)])
        for request in requests:
            if not request.operations:
                yield pb.PipelineResponse()
                continue
            self.messages.append(request)
            if len(self.messages) <= self.refusals:
                yield pb.PipelineResponse(error={"code": 14, "message": "starting"})
            else:
                rows = len(request.operations[0].cancel_columns.ids)
                yield pb.PipelineResponse(results=[{"columns": {"outcomes": b"\1" * rows}}])

    def Subscribe(self, request, context):
        context.send_initial_metadata([("timerd-owner", self.owner or self.address)])
        drained = self._drained = threading.Event()
        context.add_callback(drained.set)
        yield pb.SubscribeResponse(
            subscription_id=self.address,
            max_in_flight=1,
            ack_timeout=seconds(60),
            heartbeat=seconds(self.heartbeat),
        )
        self.subscribed.release()
        drained.wait(PATIENCE)

    def Drain(self, request, context):
        self._drained.set()
        return pb.DrainResponse()
