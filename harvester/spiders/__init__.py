"""The built-in spiders. The registry finds each one in this package or below it."""
