"""Which engine a data folder uses, how it is replaced, and OpenSearch."""
