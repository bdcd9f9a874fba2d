<?xml version="1.0" encoding="utf-8"?>
{# Atom requires a time, and a clock's would make old entries look new at every visit. #}
{% set undated = "1970-01-01T00:00:00Z" %}
{% set address = site_url ~ "/feed.atom" ~ parameters.link()[1:] %}
<feed xmlns="http://www.w3.org/2005/Atom">
  <id>{{ address }}</id>
  <title>{{ branding.title }}{{ ": " ~ parameters.q if parameters.q else "" }}</title>
  <updated>{{ hits | map(attribute="date") | select | max | default(undated) }}</updated>
  <author><name>{{ branding.title }}</name></author>
  <link rel="self" type="application/atom+xml" href="{{ address }}"/>
  <link rel="alternate" type="text/html" href="{{ site_url }}{{ parameters.link(sort='newest') }}"/>
  {% for hit in hits %}
  {% set permalink = site_url ~ "/documents/" ~ hit.id | segment %}
  <entry>
    <id>{{ permalink }}</id>
    <title type="text">{{ hit.title or "Untitled" }}</title>
    <updated>{{ hit.date or undated }}</updated>
    {% for name in hit.authors %}
    <author><name>{{ name }}</name></author>
    {% endfor %}
    <link rel="alternate" type="text/html" href="{{ permalink }}"/>
    {% if hit.url | web_url %}
    <link rel="via" href="{{ hit.url }}"/>
    {% endif %}
    {% if hit.source %}
    <category term="{{ hit.source }}"/>
    {% endif %}
    <summary type="text">{{ hit.snippet }}</summary>
  </entry>
  {% endfor %}
</feed>
