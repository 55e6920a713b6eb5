"""A real nginx in front of a daemon."""

import signal
import socket
import subprocess

from tests.harness import PATIENCE, free_port, program, until

AS_IT_COMES = "server { listen 50052 http2; location / { grpc_pass grpc://127.0.0.1:50051; } }"
_MAIN = """
daemon off;
pid nginx.pid;
error_log error.log notice;
events {{}}
http {{
    access_log off;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    {server}
}}
"""


class Nginx:
    """Runs a `server` block that is written for the ports 50052, and 50051 of the daemon."""

    def __init__(self, folder, server, daemon):
        self._folder = folder
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        server = server.replace("listen 50052", f"listen {self.address}")
        server = server.replace("127.0.0.1:50051", daemon.address)
        (folder / "nginx.conf").write_text(_MAIN.format(server=server))
        command = [program("nginx", "/usr/sbin"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
        self._process = subprocess.Popen(command)
        until((folder / "nginx.pid").exists)
        socket.create_connection(("127.0.0.1", port)).close()

    @property
    def log(self):
        return (self._folder / "error.log").read_text()

    def reload(self):
        before = self.log.count("gracefully shutting down")
        self._process.send_signal(signal.SIGHUP)
        until(lambda: self.log.count("gracefully shutting down") > before)

    def close(self):
        self._process.terminate()
        self._process.wait(PATIENCE)
