"""JSON with one record a line, which stays quick to write and easy to compare."""

import json
from typing import Any

_encode = json.JSONEncoder(check_circular=False).encode


def render(document: dict[str, Any]) -> str:
    def value(content: Any) -> str:
        if isinstance(content, list) and content and isinstance(content[0], dict):
            return "[\n    " + ",\n    ".join(map(_encode, content)) + "\n  ]"
        return _encode(content)

    fields = (f"  {_encode(key)}: {value(content)}" for key, content in document.items())
    return "{\n" + ",\n".join(fields) + "\n}\n"
