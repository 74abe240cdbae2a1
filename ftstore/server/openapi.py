"""The OpenAPI document, made from the same declarations that check the requests."""

from typing import Any

from ftstore import __version__
from ftstore.server.fields import REQUIRED, STRING, Field
from ftstore.server.gate import OPEN_PATH
from ftstore.server.operations import Operation

Schema = dict[str, Any]

_INTEGER = {"type": "integer"}


def document(operations: dict[str, Operation], keyed: bool) -> Schema:
    basics = {"id": STRING, "object": {"const": "model"}, "created": _INTEGER, "owned_by": STRING}
    details = {"dim": _INTEGER, "words": _INTEGER, "content_hash": STRING}
    model = _object(basics | details)
    name = {"name": "name", "in": "path", "required": True, "schema": STRING}
    paths = {path: {"post": _post(path, operation)} for path, operation in operations.items()} | {
        "/v1/models": {"get": _route("models", "The models, as in OpenAI's API", _list(model))},
        "/v1/models/{name}": {"get": _route("model", "One model", model) | {"parameters": [name]}},
        OPEN_PATH: {
            "get": _route("health", "Whether it serves", _object({"status": STRING})) | {"security": []}
        },
        "/metrics": {"get": _route("metrics", "Prometheus metrics", STRING, "text/plain")},
        "/openapi.json": {"get": _route("openapi", "This document", {"type": "object"})},
    }
    error = _object(
        {"message": STRING, "type": STRING, "param": {"type": ["string", "null"]}, "code": STRING}
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "ftstore", "version": __version__},
        "paths": paths,
        "components": {
            "schemas": {"Error": _object({"error": error})},
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"key": []}] if keyed else [],
    }


def _post(path: str, operation: Operation) -> Schema:
    others = {"model": STRING}
    if path == "/v1/embeddings":
        others["usage"] = _object({"prompt_tokens": _INTEGER, "total_tokens": _INTEGER})
    required = [name for name, field in operation.fields.items() if field.default is REQUIRED]
    body = _object({name: _field(field) for name, field in operation.fields.items()}, required)
    route = _route(path.rpartition("/")[2], operation.summary, _list(_object(operation.item), **others))
    return route | {"requestBody": {"required": True, "content": {"application/json": {"schema": body}}}}


def _route(name: str, summary: str, schema: Schema, kind: str = "application/json") -> Schema:
    error = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    responses = {
        "200": {"description": summary, "content": {kind: {"schema": schema}}},
        "default": {"description": "A refusal or a failure", "content": error},
    }
    return {"operationId": name, "summary": summary, "responses": responses}


def _field(field: Field) -> Schema:
    default = {} if field.default is None or field.default is REQUIRED else {"default": field.default}
    return field.schema | {"description": field.description} | default


def _list(item: Schema, **others: Schema) -> Schema:
    return _object({"object": {"const": "list"}, "data": {"type": "array", "items": item}} | others)


def _object(properties: Schema, required: list[str] | None = None) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties) if required is None else required,
        "additionalProperties": False,
    }
