<?xml version="1.0" encoding="utf-8"?>
<OpenSearchDescription xmlns="http://a9.com/-/spec/opensearch/1.1/">
  <ShortName>{{ branding.title[:16] }}</ShortName>
  <Description>Search {{ branding.title[:1000] }}</Description>
  <InputEncoding>UTF-8</InputEncoding>
  <Image>{{ site_url }}/static/logo</Image>
  <Url type="text/html" template="{{ site_url }}/?q={searchTerms}"/>
  <Url type="application/atom+xml" template="{{ site_url }}/feed.atom?q={searchTerms}"/>
  <Url type="application/opensearchdescription+xml" rel="self" template="{{ site_url }}/opensearch.xml"/>
</OpenSearchDescription>
