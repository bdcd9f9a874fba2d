"""Kafka's IncrementalAlterConfigs, which aiokafka lacks. Its AlterConfigs resets other settings."""

from typing import Any

from aiokafka.protocol.admin import AlterConfigsResponse_v0
from aiokafka.protocol.api import Request, RequestStruct
from aiokafka.protocol.types import Array, Boolean, Int8, Schema, String

TOPIC = 2
"""The type of resource."""
_SET, _DELETE = 0, 1
_TEXT = String("utf-8")


class _AlterSettingFields(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION = 44, 0
    RESPONSE_TYPE = AlterConfigsResponse_v0  # It has the same fields.
    _CHANGES = Array(("name", _TEXT), ("operation", Int8), ("value", _TEXT))
    SCHEMA = Schema(
        ("resources", Array(("type", Int8), ("name", _TEXT), ("configs", _CHANGES))),
        ("validate_only", Boolean),
    )


class AlterSettingRequest(Request[_AlterSettingFields]):  # type: ignore[misc]
    """Sets one setting of a topic, or with None gives it the broker's value again."""

    API_KEY = 44

    def __init__(self, topic: str, name: str, value: str | None) -> None:
        self._resources = [(TOPIC, topic, [(name, _DELETE if value is None else _SET, value)])]

    def build(self, fields: Any) -> Any:
        return fields(self._resources, False)
