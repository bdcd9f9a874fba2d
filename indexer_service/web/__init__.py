"""The indexer's HTTP interfaces: the REST API, the pages and SOAP."""
