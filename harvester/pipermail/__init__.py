"""Pipermail's pages, parsed by pure functions of their bytes."""
