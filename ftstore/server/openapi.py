"""The OpenAPI document, made from the same types that check the requests."""

from typing import Any

from ftstore import __version__
from ftstore.server.messages import Fault, ModelFacts, listed, record, schema
from ftstore.server.operations import Operation


def document(operations: dict[str, Operation], keyed: bool) -> dict[str, Any]:
    name = {"name": "name", "in": "path", "required": True, "schema": schema(str)}
    paths = {path: {"post": _post(path.removeprefix("/v1/"), each)} for path, each in operations.items()} | {
        "/v1/models": {"get": _route("models", "The models, as in OpenAI's API", listed(ModelFacts))},
        "/v1/models/{name}": {"get": _route("model", "One model", ModelFacts) | {"parameters": [name]}},
        "/health": {"get": _route("health", "Whether it runs", record(status=str)) | {"security": []}},
        "/ready": {"get": _route("ready", "Whether it can answer", record(status=str)) | {"security": []}},
        "/metrics": {"get": _route("metrics", "Prometheus metrics", str, "text/plain")},
        "/openapi.json": {"get": _route("openapi", "This document", dict)},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "ftstore", "version": __version__},
        "paths": paths,
        "components": {
            "schemas": {"Error": schema(record(error=Fault))},
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"key": []}] if keyed else [],
    }


def _post(name: str, operation: Operation) -> dict[str, Any]:
    body = {"required": True, "content": {"application/json": {"schema": operation.parser.schema}}}
    return _route(name, operation.summary, operation.reply) | {"requestBody": body}


def _route(name: str, summary: str, reply: Any, kind: str = "application/json") -> dict[str, Any]:
    error = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    responses = {
        "200": {"description": summary, "content": {kind: {"schema": schema(reply)}}},
        "default": {"description": "A refusal or a failure", "content": error},
    }
    return {"operationId": name, "summary": summary, "responses": responses}
