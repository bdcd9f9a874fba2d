"""The pages that a site's sitemap lists."""

from scrapy.spiders import SitemapSpider


class Handbook(SitemapSpider):
    name = "handbook"

    def parse(self, response):
        yield {
            "url": response.url,
            "title": response.css("h1::text").get(),
            "date": response.css("time::attr(datetime)").get(),
            "text": response.css("main ::text").getall(),
        }
