"""Mail in all its containers. `message` is the one place that parses it."""
