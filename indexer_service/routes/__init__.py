"""The indexer's HTTP interfaces."""
