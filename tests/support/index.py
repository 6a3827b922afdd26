"""A small package index on loopback, with wheels that the tests make."""

import hashlib
import http.server
import io
import os
import threading
import zipfile
from base64 import b64encode


def wheel(name, version, *requires, code=""):
    """A module of that name with `VERSION`, and a program of that name that prints it."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = {
        f"{module}/__init__.py": f"VERSION = {version!r}\ndef main(): print(VERSION)\n{code}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {module}:main\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return f"{module}-{version}-py3-none-any.whl", content.getvalue()


class Index(http.server.ThreadingHTTPServer):
    """`files` has each file's content by its name, and `asked` every path that was fetched."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.asked = {}, []
        self.login = ""  # as in `ana:secret`, if one is needed
        self.before_download = lambda: None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def url(self):
        return f"http://{self.login}{self.login and '@'}127.0.0.1:{self.server_port}/simple"

    def add(self, *arguments, **code):
        self.files.update([wheel(*arguments, **code)])

    def only_index(self, patch, folder):
        """Make this pip's index, with none of the machine's own settings or caches."""
        for name in list(os.environ):
            if name.upper().startswith(("PIP_", "UV_")) or name.upper().endswith("_PROXY"):
                patch.delenv(name)
        patch.setenv("PIP_CONFIG_FILE", os.devnull)
        patch.setenv("PIP_INDEX_URL", self.url)
        patch.setenv("UV_NO_CONFIG", "1")
        patch.setenv("UV_CACHE_DIR", str(folder))
        patch.setenv("UV_HTTP_RETRIES", "0")

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # a test has interrupted its download


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        index, name = self.server, self.path.strip("/").rpartition("/")[2]
        index.asked.append(self.path)
        login = f"Basic {b64encode(index.login.encode()).decode()}"
        if index.login and self.headers["Authorization"] != login:
            return self.send_error(401)
        if name in index.files:
            index.before_download()
            return self._send(index.files[name], "application/octet-stream")
        links = [
            f'<a href="/files/{file}#sha256={hashlib.sha256(content).hexdigest()}">{file}</a>'
            for file, content in index.files.items()
            if file.startswith(f"{name.replace('-', '_')}-")
        ]
        return self._send("".join(links).encode(), "text/html") if links else self.send_error(404)

    def _send(self, content, media_type):
        self.send_response(200)
        self.send_header("Content-Type", media_type)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass
