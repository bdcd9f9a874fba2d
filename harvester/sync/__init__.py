"""Keeps the index equal to a source: the aligner, the outbox and the manifest."""
