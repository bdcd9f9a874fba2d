"""Perceval reading an archive's text files, with no index. Prints the number of distinct posts."""

import sys

from perceval.backends.core.pipermail import Pipermail

print(len({item["uuid"] for item in Pipermail(sys.argv[1], sys.argv[2]).fetch()}))
