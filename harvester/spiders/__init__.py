"""The built-in kinds of source. Each module here, like a `sheaf.spiders` entry point, adds one."""
