#!/usr/bin/env bash
set -euo pipefail
command -v notmuch >/dev/null && exit 0
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq -o DPkg::Lock::Timeout=120 \
    --no-install-recommends notmuch >/dev/null
