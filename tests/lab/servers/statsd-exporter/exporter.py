"""Stands in for statsd_exporter 0.30 with no mapping file, which Debian and conda-forge lack.

It knows the lines that gunicorn sends, and leaves out the summaries' quantiles.
"""

import signal
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

series: dict[str, float] = {}


def record(line: str) -> None:
    key, sample = line.split(":", 1)
    text, kind, *_ = sample.split("|")
    name, *tags = key.replace(".", "_").split(",")
    pairs = ",".join('{}="{}"'.format(*tag.split("=")) for tag in tags)
    labels = f"{{{pairs}}}" if pairs else ""
    value = float(text) / (1000 if kind == "ms" else 1)
    if kind == "g":
        series[name + labels] = value
        return
    steps = {"": value} if kind == "c" else {"_sum": value, "_count": 1}
    for suffix, step in steps.items():
        series[name + suffix + labels] = series.get(name + suffix + labels, 0) + step


class Page(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        lines = (f"{name} {value}\n" for name, value in series.copy().items())
        self.wfile.write("".join(lines).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
packets = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
packets.bind(("127.0.0.1", 9125))
pages = ThreadingHTTPServer(("", 9102), Page)
threading.Thread(target=pages.serve_forever, daemon=True).start()
while True:
    record(packets.recv(1024).decode())
