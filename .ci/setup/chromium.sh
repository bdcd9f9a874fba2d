#!/usr/bin/env bash
# The browser that Playwright drives in tests/indexer_service/web/pages.
set -euo pipefail
command -v chromium >/dev/null && exit 0
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq -o DPkg::Lock::Timeout=120 \
    --no-install-recommends chromium fonts-dejavu-core >/dev/null
