"""Search by meaning. Only `model` needs the extra, and it is imported only once that is in use."""
