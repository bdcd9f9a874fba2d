"""Spiders for OAI-PMH, CSW and GeoNetwork, with their requests and answers."""
