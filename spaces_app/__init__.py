"""The web app: a single page (`page`) and HTTP endpoints (`api`) that run the same `jobs`, served by `server`."""

from spaces_app.server import main, serve_app

__all__ = ["main", "serve_app"]
