"""Runs an ordinary Scrapy spider as a kind of source."""
