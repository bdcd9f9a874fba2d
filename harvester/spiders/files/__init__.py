"""Spiders for folders of files, on disk or on the web."""
