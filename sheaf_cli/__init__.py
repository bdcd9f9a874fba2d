"""The commands, which wire the parts together."""
