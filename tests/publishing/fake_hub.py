"""A loopback fake of the Hub routes that publishing and loading use. It has neither LFS nor Xet."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT_HASH = "c0ffee".ljust(40, "0")
ROUTE_PATTERN = re.compile(r"/(?:api/(model|space)s/)?([^/]+/[^/]+)/?(\w*)/?([^/]*)/?(.*)")


class FakeHubServer(ThreadingHTTPServer):
    """
    Attributes:
        settings: The creation request of each repository, by (repo_type, repo_id).
        files: The contents of each repository by path, with the same keys. All branches share them.
        failures: For a request path prefix, the (status, body, headers) of its next responses.
        requests: The (method, path, Authorization header) of every request about a repository.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), FakeHubHandler)
        self.settings = {}
        self.files = {}
        self.failures = {}
        self.requests = []
        self.branches = {"main"}
        self.commit_messages = []


class FakeHubHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub = self.server
        origin = self.headers["X-Origin"]
        if self.send_queued_failure():
            return None
        if self.path == "/api/validate-yaml":
            return self.send_content({})
        if self.path == "/api/repos/create":
            settings = json.loads(body)
            repo_type = settings.get("type", "model")
            repo_id = f"{settings['organization'] or 'user'}/{settings['name']}"
            hub.settings[repo_type, repo_id] = settings
            hub.files.setdefault((repo_type, repo_id), {})
            return self.send_content({"url": f"{origin}/{'spaces/' if repo_type == 'space' else ''}{repo_id}"})
        repo_type, repo_id, action, revision, _ = self.parse_route()
        if action == "branch":
            hub.branches.add(revision)
            return self.send_content({})
        if action == "preupload":
            modes = [file | {"uploadMode": "regular", "shouldIgnore": False} for file in json.loads(body)["files"]]
            return self.send_content({"files": modes})
        files = hub.files[repo_type, repo_id]
        for row in map(json.loads, body.splitlines()):
            if row["key"] == "header":
                hub.commit_messages.append(row["value"]["summary"])
            elif row["key"] == "file":
                files[row["value"]["path"]] = base64.b64decode(row["value"]["content"])
            else:
                del files[row["value"]["path"]]
        return self.send_content({"commitUrl": f"{origin}/{repo_id}/commit/{COMMIT_HASH}", "commitOid": COMMIT_HASH})

    def do_GET(self):
        if self.send_queued_failure():
            return None
        repo_type, repo_id, action, revision, path = self.parse_route()
        files = self.server.files.get((repo_type, repo_id))
        is_commit_hash = len(revision) == len(COMMIT_HASH)
        commit_hash = revision if is_commit_hash else COMMIT_HASH
        if files is None:
            return self.send_content({}, 404, {"X-Error-Code": "RepoNotFound"})
        if revision and not is_commit_hash and revision not in self.server.branches:
            return self.send_content({}, 404, {"X-Error-Code": "RevisionNotFound"})
        if action == "tree":
            entries = [
                {"type": "file", "path": name, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
                for name, content in files.items()
                if name.startswith(path)
            ]
            return self.send_content(entries)
        if action != "resolve":
            siblings = [{"rfilename": name} for name in files]
            return self.send_content({"id": repo_id, "sha": commit_hash, "siblings": siblings})
        if path not in files:
            return self.send_content({}, 404, {"X-Error-Code": "EntryNotFound"})
        etag = f'"{hashlib.sha1(files[path]).hexdigest()}"'
        return self.send_content(files[path], headers={"ETag": etag, "X-Repo-Commit": commit_hash})

    do_HEAD = do_GET

    def parse_route(self):
        match = ROUTE_PATTERN.match(unquote(urlsplit(self.path).path))
        repo_type, *rest = match.groups() if match else [""] * 5
        return repo_type or "model", *rest

    def send_queued_failure(self):
        if ROUTE_PATTERN.match(self.path.removeprefix("/api")):
            self.server.requests.append((self.command, self.path, self.headers.get("Authorization")))
        for prefix, responses in self.server.failures.items():
            if self.path.startswith(prefix) and responses:
                status, content, headers = responses.pop(0)
                self.send_content(content, status, headers)
                return True
        return False

    def send_content(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        content_type = "text/html" if isinstance(content, bytes) else "application/json"
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "Content-Type": content_type, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


def read_directory(directory):
    """Return the contents of each file under `directory`, by relative POSIX path."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }
