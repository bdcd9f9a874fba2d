"""Building a new search index beside the live one, and switching to it."""
