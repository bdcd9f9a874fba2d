"""The Pipermail spider, and the parsers of Pipermail's pages."""
