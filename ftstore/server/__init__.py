"""A model or a store over HTTP. Importing this needs no extra, and serving needs 'serve'."""

from ftstore.server.asgi import app

__all__ = ["app"]
