"""Fetching politely: the host gate, robots.txt and Scrapy."""
