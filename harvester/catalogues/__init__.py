"""The requests and answers of catalogue protocols, as pure functions."""
