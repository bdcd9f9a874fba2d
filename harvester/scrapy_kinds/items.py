"""Turns an item of a Scrapy spider into a document."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urljoin

import msgspec
from itemadapter import ItemAdapter, is_item

from harvester.spider import Failure, Found
from sheaf import wire
from sheaf.document import Document
from sheaf.errors import BadInput

_SINGLE = ("id", "url", "date", "address", "message_id", "thread", "parent")
_SEPARATORS = {"title": " ", "text": "\n", "author": "; "}
_LISTS = ("keywords", "categories", "references", "audience")
_OTHERS = ("published", "hidden", "extra")


def report_of(item: Any, page_url: str, id_of: Callable[[str], str]) -> Found | Failure:
    """The item's document, or why it has none. The failure lacks a key if the item does."""
    if not is_item(item):
        return Failure(page_url, f"The spider yielded a {type(item).__name__}, which is no item.")
    fields: dict[str, Any] = {}
    extra: dict[str, Any] = {}
    for name, value in msgspec.to_builtins(ItemAdapter(item).asdict(), enc_hook=str).items():
        # An ItemLoader, like `getall`, gives a list for every field.
        values = value if isinstance(value, list | tuple) else [value]
        if not (values := [one for one in values if one not in (None, "")]):
            continue
        if name in _SINGLE:
            fields[name] = str(values[0]).strip()
        elif name in _SEPARATORS:
            fields[name] = _SEPARATORS[name].join(filter(None, (str(v).strip() for v in values)))
        elif name in _LISTS:
            fields[name] = [str(one) for one in values]
        elif name in _OTHERS:
            fields[name] = values[0]
        else:
            extra[str(name)] = value
    if not fields.get("url"):
        return Failure(page_url, "The spider yielded an item without a url.", "does_not_validate")
    url = fields["url"] = urljoin(page_url, fields["url"])
    key = fields.pop("id", url)
    fields |= {name: id_of(fields[name]) for name in ("thread", "parent") if name in fields}
    try:
        document = wire.convert(fields, Document)
    except BadInput as error:
        return Failure(url, str(error), "does_not_validate", key, lasting=True)
    document.extra |= extra
    return Found(key, document)
