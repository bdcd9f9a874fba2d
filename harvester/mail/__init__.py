"""Mail formats: messages, their headers, and mbox files."""
