"""The Celery app of the tests, for both their process and their workers."""

import json
import os
import sys

from celery import Celery, Task, shared_task
from kombu import Exchange, Queue, binding


def make_app(name, broker, options, **settings):
    app = Celery(name, broker=broker, task_cls="timerd_client.celery:DelayedTask")
    topics = Exchange("topics", type="topic")
    app.conf.update(
        result_backend=broker,
        timerd_options=options,
        accept_content=["json", "pickle"],
        result_serializer="pickle",
        task_queues=[Queue("celery"), Queue("mail", [binding(topics, routing_key="mail.#")])],
    )
    app.conf.update(settings)
    return app


@shared_task(name="echo")
def echo(*args, **kwargs):
    return args, kwargs


@shared_task(name="add")
def add(a, b):
    return a + b


@shared_task(name="total", base=Task)
def total(numbers):
    return sum(numbers)


@shared_task(name="describe", bind=True)
def describe(self):
    request = self.request
    return {"eta": request.eta, "headers": request.headers, **request.delivery_info}


@shared_task(name="retries", bind=True, autoretry_for=[KeyError], default_retry_delay=3600)
def retries(self):
    if self.request.retries == 0:
        raise self.retry(countdown=3600)
    if self.request.retries == 1:
        raise KeyError
    return self.request.retries


@shared_task(name="pid")
def pid():
    return os.getpid()


if __name__ == "__main__":
    quiet = ["--without-mingle", "--without-gossip", "--without-heartbeat"]
    make_app(*json.loads(sys.argv[1])).worker_main(["worker", "-l", "INFO", *quiet, *sys.argv[2:]])
