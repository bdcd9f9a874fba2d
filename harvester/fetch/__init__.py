"""Fetching from disk, or politely over HTTP: the host gate, robots.txt and downloads."""
