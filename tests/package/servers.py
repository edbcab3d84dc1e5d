"""Servers on loopback: HTTP with delays and faults, a mock of S3's uploads, and SeaweedFS.

`python servers.py FOLDER SECONDS` serves a folder with that delay, and prints its URL.
"""

import contextlib
import http.server
import json
import re
import socket
import ssl
import subprocess
import sys
import threading
import time
import urllib.parse
import urllib.request
from pathlib import Path


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def reply(self, code, body=b"", **headers):
        self.send_response(code)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def serve(self):
        server = self.server
        url = urllib.parse.urlsplit(self.path)
        self.file = server.folder / urllib.parse.unquote(url.path).lstrip("/")
        self.query = dict(urllib.parse.parse_qsl(url.query, keep_blank_values=True))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests.append((self.command, self.path, self.headers))
        time.sleep(server.delay)
        if not server.fault(self):
            self.answer()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def answer(self):
        return self.send_file() if self.command in ("GET", "HEAD") else self.upload()

    def send_file(self, most=None, cut=None, code=206, ranged=True):
        """It offers only `most` bytes, or breaks off after `cut`."""
        if not self.file.is_file():
            return self.reply(404)
        with self.file.open("rb") as file:
            facts = self.file.stat()
            first, end = 0, facts.st_size
            headers = {"ETag": f'"{facts.st_ino}-{facts.st_mtime_ns}"'} if self.server.tags else {}
            headers |= self.server.marks.get(self.file, {})
            asked = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
            if ranged and asked:
                first = int(asked[1]) if asked[1] else max(end - int(asked[2]), 0)
                if first >= end:
                    return self.reply(416)
                end = min(int(asked[2]) + 1, end) if asked[1] and asked[2] else end
                end = min(end, first + most) if most else end
                headers["Content_Range"] = f"bytes {first}-{end - 1}/{facts.st_size}"
            self.reply(code if ranged and asked else 200, Content_Length=end - first, **headers)
            size = 0 if self.command == "HEAD" else min(end - first, cut or end)
            self.server.sent.append((first, size))
            self.close_connection |= bool(cut)
            return size and self.connection.sendfile(file, first, size)

    def upload(self, replies=True):
        server, body = self.server, b""
        if "uploads" in self.query:
            name = "x-amz-meta-tensordb-upload"
            server.parts, server.mark = {}, {name: self.headers[name]}
            body = b"<UploadId>a+b/c</UploadId>"
        elif self.query["uploadId"] != "a+b/c" or server.parts is None:
            return self.reply(404, b"<Error><Code>NoSuchUpload</Code></Error>")
        elif self.command == "PUT":
            server.parts[self.query["partNumber"]] = self.body
        elif self.command == "DELETE":
            server.parts = None
        elif self.file.exists() and self.headers["If-None-Match"] == "*":
            return self.reply(412, b"<Error><Code>PreconditionFailed</Code></Error>")
        else:
            numbers = re.findall(r"<PartNumber>(\d+)<", self.body.decode())
            self.file.write_bytes(b"".join(server.parts[number] for number in numbers))
            server.parts, server.marks[self.file] = None, server.mark
        self.close_connection |= not replies
        return replies and self.reply(200, body, ETag='"part"')


class Server(http.server.ThreadingHTTPServer):
    """`fault(handler)` may answer a request in its own way, and then returns true."""

    request_queue_size = 1024

    def __init__(self, folder, delay=0, certificate=None, host="127.0.0.1"):
        super().__init__((host, 0), Handler)
        self.folder, self.delay, self.fault, self.tags = Path(folder), delay, lambda _: False, True
        self.requests, self.sent, self.parts, self.marks = [], [], None, {}
        self.url = f"http{'s' * bool(certificate)}://{host}:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), OSError):  # clients may hang up
            super().handle_error(request, address)

    def forget(self):
        self.requests.clear()
        self.sent.clear()

    @property
    def bytes_sent(self):
        return sum(size for _, size in self.sent)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


@contextlib.contextmanager
def seaweedfs(program, folder, key, secret):
    """An S3 endpoint that checks signatures. Anyone may read the bucket `public`."""
    keys = [{"accessKey": key, "secretKey": secret}]
    people = [
        {"name": "owner", "credentials": keys, "actions": ["Admin", "Read", "Write"]},
        {"name": "anonymous", "actions": ["Read:public"]},
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": people}))
    names = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names))))
    options = """-ip=127.0.0.1 -dir=. -master.telemetry=false -master.raftHashicorp
        -master.volumeSizeLimitMB=256 -volume.max=64 -volume.minFreeSpace=0 -filer.localSocket=filer
        -s3 -s3.config=s3.json -s3.port.iceberg=0 -s3.localSocket=s3""".split()
    command = [program, "server", *options, *(f"-{name}={port}" for name, port in ports.items())]
    log = folder / "log"
    with (
        log.open("w") as out,
        subprocess.Popen(command, cwd=folder, stdout=out, stderr=out) as weed,
    ):
        try:
            for _ in range(600):
                with contextlib.suppress(OSError):
                    for bucket in ("private", "public"):
                        url = f"http://127.0.0.1:{ports['filer.port']}/buckets/{bucket}/first"
                        urllib.request.urlopen(
                            urllib.request.Request(url, b"-" * 999, method="PUT")
                        )
                    socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
                    break
                assert weed.poll() is None, log.read_text()
                time.sleep(0.1)
            yield f"http://127.0.0.1:{ports['s3.port']}"
        finally:
            weed.kill()


if __name__ == "__main__":
    server = Server(sys.argv[1], float(sys.argv[2]))
    print(server.url, flush=True)
    server.serve_forever()
