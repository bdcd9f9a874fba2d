<?xml version="1.0" encoding="UTF-8"?>
{% set whole, entry = ("sitemapindex", "sitemap") if is_index else ("urlset", "url") %}
<{{ whole }} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
{% for url in urls %}
<{{ entry }}><loc>{{ url }}</loc></{{ entry }}>
{% endfor %}
</{{ whole }}>
