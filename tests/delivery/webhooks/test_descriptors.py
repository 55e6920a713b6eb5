"""Idle connections, name look-ups and racing sockets all count towards the pool's limit."""

import asyncio
import socket
import threading

from tests.delivery.webhooks.test_sender import DELIVERED, Running
from tests.harness import until
from timerd.delivery.webhooks import connections
from timerd.model.webhook_result import Contact


def test_idle_connections_give_way_to_new_ones(start_receiver):
    receivers = [start_receiver() for _ in range(3)]
    with Running(None, descriptors=2) as send:
        assert [send(receiver.url) for receiver in receivers] == [DELIVERED] * 3
        send.run(asyncio.to_thread(until, lambda: receivers[0].connections[0].fileno() == -1))
        assert send(receivers[1].url) == DELIVERED
        assert len(receivers[1].connections) == 1


def test_look_ups_that_outlive_their_requests_are_limited(receiver, dns):
    with Running(None, descriptors=2) as send:
        urls = [f"http://slow-{n}.test:{receiver.port}" for n in range(3)]
        contacts = [send(url, timeout_us=5_000).contact for url in urls]
        assert contacts == [Contact.UNREACHABLE, Contact.UNREACHABLE, Contact.NOT_TRIED]
        dns.set()
        until(lambda: send(urls[2]) == DELIVERED)


def test_failures_give_their_descriptors_back(receiver, closed_port, dns):
    not_tls = receiver.url.replace("http", "https")
    with Running(None, descriptors=1) as send:
        for url in (f"http://127.0.0.1:{closed_port}", "http://nowhere.invalid", not_tls):
            assert send(url, timeout_us=100_000).contact == Contact.UNREACHABLE
        assert send(receiver.url) == DELIVERED


def test_addresses_are_raced_only_while_there_is_room(receiver, monkeypatch):
    delays, start = [], connections.start_connection

    def start_connection(addresses, happy_eyeballs_delay):
        delays.append(happy_eyeballs_delay)
        return start(addresses, happy_eyeballs_delay=happy_eyeballs_delay)

    addresses = [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", 0))] * 3
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: addresses)
    monkeypatch.setattr(connections, "start_connection", start_connection)
    for descriptors in (16, 8):
        with Running(None, descriptors) as send:
            assert send(receiver.url) == DELIVERED
    assert delays == [0.25, None]


def test_running_out_of_threads_is_no_fault_of_the_event(receiver, dns, monkeypatch):
    def start(_):
        raise RuntimeError("can't start new thread")

    with Running(None) as send, monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", start)
        assert send(f"http://shop.test:{receiver.port}").contact == Contact.NOT_TRIED
