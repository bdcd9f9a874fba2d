"""Sickle downloads and parses a repository's records, and keeps none. Prints their number."""

import sys

from sickle import Sickle

print(sum(1 for _ in Sickle(sys.argv[1]).ListRecords(metadataPrefix="oai_dc")))
