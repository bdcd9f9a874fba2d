"""Runs: starting them, planning and crawling their volumes, and polling for kicks."""
