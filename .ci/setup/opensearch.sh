#!/usr/bin/env bash
# OpenSearch, with a Java of its own.
set -euo pipefail
scripts/opensearch --fetch
