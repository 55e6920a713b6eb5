# Any Debian-like image with Python 3.11 or later and its venv module will do.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python3 -m venv /opt/timerd
WORKDIR /source

# The two secrets are optional. They point pip at a private index and leave no trace in a layer.
COPY deploy/docker/requirements.txt ./
RUN --mount=type=secret,id=pip.conf,target=/etc/pip.conf --mount=type=secret,id=ca.pem \
    /opt/timerd/bin/pip install --only-binary :all: --no-deps -r requirements.txt

COPY pyproject.toml README.md ./
COPY clients/python/timerd_client clients/python/timerd_client
COPY timerd timerd
RUN --mount=type=secret,id=pip.conf,target=/etc/pip.conf --mount=type=secret,id=ca.pem \
    /opt/timerd/bin/pip install --no-deps . \
    && /opt/timerd/bin/pip check \
    && /opt/timerd/bin/pip uninstall --yes pip setuptools
COPY --chmod=644 deploy/docker/healthcheck.py /opt/timerd/

FROM ${BASE_IMAGE}
LABEL org.opencontainers.image.title="timerd" \
      org.opencontainers.image.description="Durable timers over gRPC"
RUN groupadd --gid 10001 timerd \
    && useradd --uid 10001 --gid timerd --no-log-init --home-dir /data --shell /usr/sbin/nologin timerd \
    && install -d -o timerd -g timerd -m 700 /data
COPY --from=build /opt/timerd /opt/timerd

# XDG_STATE_HOME makes /data/timerd the default data folder, which leaves --memory and --store
# free to use. It lies one level down because a mounted volume often belongs to root.
ENV PATH=/opt/timerd/bin:/usr/local/bin:/usr/bin:/bin \
    XDG_STATE_HOME=/data \
    TIMERD_LISTEN=0.0.0.0:50051 \
    TIMERD_HTTP=0.0.0.0:8051

# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
VOLUME /data
EXPOSE 50051 8051
HEALTHCHECK --interval=10s --timeout=5s --start-period=5m \
    CMD ["python", "/opt/timerd/healthcheck.py"]

# With no shell in between, SIGTERM reaches the daemon.
ENTRYPOINT ["timerd"]
CMD ["serve"]
