"""The fields of a Tantivy index."""

import tantivy

from indexer_service.engines.entries import FACETS, NUMBERS, STEMS, TEXTS

CHECKPOINT = "checkpoint"
SUMMARY = "summary"


def _schema() -> tantivy.Schema:
    builder = tantivy.SchemaBuilder()
    for name in TEXTS:
        builder.add_text_field(name, tokenizer_name="whitespace")
    for name in STEMS:
        builder.add_text_field(name, tokenizer_name="whitespace", index_option="freq")
    builder.add_text_field("tag", tokenizer_name="raw", index_option="basic")
    for name in FACETS:
        builder.add_text_field(name, fast=True, tokenizer_name="raw", index_option="basic")
    for name in NUMBERS:
        builder.add_integer_field(name, indexed=name == "row", fast=True)
    builder.add_float_field("weight", fast=True)
    builder.add_bytes_field(CHECKPOINT, stored=True)
    builder.add_bytes_field(SUMMARY, stored=True)
    return builder.build()


SCHEMA = _schema()
