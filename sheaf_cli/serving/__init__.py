"""What the commands that start a server share: the listener, pages and metrics."""
