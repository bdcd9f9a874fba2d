"""Metadata records: one mapping for each schema, shared by every kind of source."""
