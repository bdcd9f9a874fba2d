"""Leases, multicast discovery and their client."""
