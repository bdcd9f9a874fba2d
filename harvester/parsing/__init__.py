"""Parsers that many sources share: charsets, dates, HTML and keywords."""
