"""As much of Cloud Storage's JSON API as gcsfs, TensorStore and ArrayRecord use, on loopback."""

import itertools
import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

OBJECT = re.compile(r"/b/zoo/o/?(.*)")


class Bucket(ThreadingHTTPServer):
    """One bucket, named zoo."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.objects, self.generations, self.uploads = {}, {}, {}
        self.numbers, self.lock = itertools.count(1), threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def describe(self, name):
        numbers = {"size": len(self.objects[name]), "generation": self.generations[name]}
        times = dict.fromkeys(["updated", "timeCreated"], "2020-01-01T00:00:00.000Z")
        return {"name": name, "bucket": "zoo", **times, **{x: str(n) for x, n in numbers.items()}}

    def store(self, name, content):
        self.objects[name], self.generations[name] = content, next(self.numbers)
        return 200, self.describe(name)

    def delete(self, name):
        self.generations.pop(name, None)
        return 404 if self.objects.pop(name, None) is None else 204

    def list(self, prefix="", delimiter="", **_):
        names = sorted(name for name in self.objects if name.startswith(prefix))
        below = {x: x[: x.find("/", len(prefix)) + 1] if delimiter else "" for x in names}
        items = [self.describe(name) for name in names if not below[name]]
        return 200, {"items": items, "prefixes": sorted({*filter(None, below.values())})}

    def answer(self, method, path, query, headers, body):
        if path.startswith("/batch"):
            names = map(unquote, re.findall(r"DELETE \S*/o/([^\s?]+)", body.decode()))
            parts = (f"--part\r\n\r\nHTTP/1.1 {self.delete(name)} Done\r\n\r\n" for name in names)
            return (
                200,
                f"{''.join(parts)}--part--".encode(),
                {"Content-Type": "multipart/mixed; boundary=part"},
            )
        if not (match := OBJECT.search(path)):
            return (200, {"name": "zoo"}) if path.rstrip("/").endswith("/b/zoo") else (404, {})
        name = unquote(match[1]) or query.get("name")
        generation = str(self.generations.get(name, 0))
        if method in ("GET", "DELETE") and name and name not in self.objects:
            return 404, {"error": {"code": 404, "message": "No such object"}}
        if query.get("ifGenerationMatch", generation) != generation:
            return 412, {}
        if query.get("ifGenerationNotMatch") == generation:
            return 304, b""
        if method == "DELETE":
            return self.delete(name), b""
        if method != "GET":
            return self.upload(name, query, headers, body)
        if not name:
            return self.list(**query)
        if query.get("alt") != "media":
            return 200, self.describe(name)
        content, known = self.objects[name], {"x-goog-generation": generation}
        if not (wanted := re.fullmatch(r"bytes=(\d*)-(\d*)", headers.get("Range", ""))):
            return 200, content, known
        first = int(wanted[1]) if wanted[1] else max(len(content) - int(wanted[2]), 0)
        part = content[first : int(wanted[2]) + 1 if wanted[1] and wanted[2] else None]
        span = f"bytes {first}-{first + len(part) - 1}/{len(content)}"
        return (206, part, known | {"Content-Range": span}) if part else (416, b"")

    def upload(self, name, query, headers, body):
        if "upload_id" in query:
            name, parts = self.uploads[query["upload_id"]]
            parts.append(body)
            if headers["Content-Range"].endswith("*"):
                return 308, b"", {"Range": f"bytes=0-{sum(map(len, parts)) - 1}"}
            return self.store(name, b"".join(parts))
        if query["uploadType"] == "resumable":
            self.uploads[key := str(next(self.numbers))] = name or json.loads(body)["name"], []
            return (
                200,
                b"",
                {"Location": f"http://{self.address}/upload/storage/v1/b/zoo/o?upload_id={key}"},
            )
        if query["uploadType"] == "multipart":
            boundary = headers["Content-Type"].partition("boundary=")[2].strip('"').encode()
            parts = re.split(rb"\r?\n?--" + re.escape(boundary), body)[1:3]
            settings, body = (re.split(rb"\r?\n\r?\n", part, maxsplit=1)[1] for part in parts)
            name = json.loads(settings)["name"]
        return self.store(name, body)


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            request = self.command, url.path, dict(parse_qsl(url.query)), self.headers, body
            status, content, *headers = self.server.answer(*request)
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for header in {"Content-Length": len(content), **dict(*headers)}.items():
            self.send_header(*header)
        self.end_headers()
        with suppress(ConnectionError):  # A reader leaves once it has what it needs.
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = serve

    def log_message(self, *_):
        pass
