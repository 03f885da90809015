"""Tool calls in a form that can be compared."""

from typing import Any

from lakesieve.records import json_text

CALL_IDS = ("id", "call_id", "tool_call_id", "index", "type")


def canonical_calls(text: str) -> str:
    """Names and arguments alone: ids are random, and key order and spacing mean nothing."""
    return json_text.canonical(_bare(json_text.loads(text))).decode()


def _bare(call: Any) -> Any:
    if type(call) is list:
        return [_bare(member) for member in call]
    if type(call) is not dict:
        return call
    if type(call.get("function")) is dict:
        return _bare(call["function"])
    bare = {key: value for key, value in call.items() if key not in CALL_IDS}
    if type(bare.get("arguments")) is str:
        parsed = json_text.structure(bare["arguments"])
        bare["arguments"] = bare["arguments"] if parsed is None else parsed
    return bare
