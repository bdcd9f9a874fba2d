"""Tantivy, the embedded default engine."""
