"""An image registry on loopback that serves one small image under any name but `absent`."""

import gzip
import hashlib
import io
import json
import platform
import socket
import tarfile
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TYPES = "application/vnd.docker"
LIST = f"{TYPES}.distribution.manifest.list.v2+json"


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.requests = []
        self.publish()

    def publish(self, only_for=""):
        """Move the tag to a new image of busybox, whose file /version holds what is returned.

        With `only_for`, the tag is a list with one image, which claims that architecture.
        """
        version = uuid.uuid4().hex
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w", dereference=True) as tar:
            tar.add("/bin", "bin", recursive=False)
            for name in ("sh", "cat"):
                tar.add("/bin/busybox", f"bin/{name}")
            (entry := tarfile.TarInfo("version")).size = len(version)
            tar.addfile(entry, io.BytesIO(version.encode()))
        layer = gzip.compress(packed.getvalue(), 1)
        config = json.dumps(
            {
                "architecture": only_for
                or {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
                "os": "linux",
                "config": {"Env": ["PATH=/bin"]},
                "rootfs": {"type": "layers", "diff_ids": [digest(packed.getvalue())]},
            }
        ).encode()

        def described(kind, data):
            return {"mediaType": f"{TYPES}.{kind}", "size": len(data), "digest": digest(data)}

        self.blobs = {digest(data): data for data in (layer, config)}
        self.manifest = json.dumps(
            {
                "schemaVersion": 2,
                "mediaType": f"{TYPES}.distribution.manifest.v2+json",
                "config": described("container.image.v1+json", config),
                "layers": [described("image.rootfs.diff.tar.gzip", layer)],
            }
        ).encode()
        self.listing = None
        if only_for:
            entry = described("distribution.manifest.v2+json", self.manifest)
            entry["platform"] = {"architecture": only_for, "os": "linux"}
            self.listing = json.dumps({"schemaVersion": 2, "mediaType": LIST, "manifests": [entry]})
        return version


class Handler(BaseHTTPRequestHandler):
    def handle(self):
        if (
            self.connection.recv(1, socket.MSG_PEEK) != b"\x16"
        ):  # hang up on TLS, and the client tries HTTP
            super().handle()

    def do_GET(self):
        self.server.requests.append(self.path)
        status, kind, body = 200, "application/json", b"{}"
        if "/absent/" in self.path:
            status, body = 404, b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "unknown"}]}'
        elif (
            self.server.listing
            and "/manifests/" in self.path
            and digest(self.server.manifest) not in self.path
        ):
            kind, body = LIST, self.server.listing.encode()
        elif "/manifests/" in self.path:
            kind, body = f"{TYPES}.distribution.manifest.v2+json", self.server.manifest
        elif "/blobs/" in self.path:
            body = self.server.blobs[self.path.rpartition("/")[2]]
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Docker-Content-Digest", digest(body))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def serving_images():
    with Registry() as registry:
        threading.Thread(target=registry.serve_forever, args=[0.02]).start()
        try:
            yield registry
        finally:
            registry.shutdown()
