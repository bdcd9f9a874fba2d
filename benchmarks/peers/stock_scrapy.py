"""Stock Scrapy with Beautiful Soup, which only parses. Prints the number of posts."""

import re
import sys

import scrapy
from bs4 import BeautifulSoup
from scrapy.crawler import CrawlerProcess


class PostsSpider(scrapy.Spider):
    name = "posts"
    parsed = 0

    def parse(self, response):
        for link in BeautifulSoup(response.body, "lxml")(
            "a", href=re.compile(r"^[^/]+/thread\.html$")
        ):
            yield response.follow(link["href"], self.listing)

    def listing(self, response):
        for link in BeautifulSoup(response.body, "lxml")("a", href=re.compile(r"^\d+\.html$")):
            yield response.follow(link["href"], self.post)

    def post(self, response):
        soup = BeautifulSoup(response.body, "lxml")
        PostsSpider.parsed += 1
        yield {
            tag: found.get_text() for tag in ("h1", "b", "i", "pre") if (found := soup.find(tag))
        }


if __name__ == "__main__":
    unthrottled = {"DOWNLOAD_DELAY": 0, "CONCURRENT_REQUESTS_PER_DOMAIN": 8}
    no_ports = {"TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
    process = CrawlerProcess({"LOG_LEVEL": "ERROR", **unthrottled, **no_ports})
    process.crawl(PostsSpider, start_urls=[sys.argv[1]])
    process.start()
    print(PostsSpider.parsed)
