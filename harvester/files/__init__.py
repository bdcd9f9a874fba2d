"""Folders of files, on disk or on the web."""
