"""A small invented archive."""
