"""What indexing and querying derive from text: tokens, keys and masked addresses."""
