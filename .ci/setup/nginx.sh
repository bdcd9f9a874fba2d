#!/usr/bin/env bash
set -euo pipefail
command -v nginx >/dev/null && command -v curl >/dev/null && command -v apache2 >/dev/null && exit 0
apt-get update -qq
# The tests start their own, on loopback.
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq -o DPkg::Lock::Timeout=120 \
    --no-install-recommends nginx-light apache2-bin curl >/dev/null
