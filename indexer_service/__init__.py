"""The log, the store, the engines, the search API and its client."""
