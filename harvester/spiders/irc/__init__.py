"""The IRC spider, and the parsers that cut a log into days and conversations."""
