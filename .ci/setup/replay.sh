#!/usr/bin/env bash
# wget makes WARC files, and pywb serves them. Its pins must not disturb Sheaf's own.
set -euo pipefail
cd "$(dirname "$0")/../.."

if ! command -v wget >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq -o DPkg::Lock::Timeout=120 \
      --no-install-recommends wget >/dev/null
fi
[ -f .cache/pywb/installed ] && exit 0
"${PYTHON:-python3}" -m venv .cache/pywb
.cache/pywb/bin/pip install --quiet --disable-pip-version-check --no-compile 'pywb==2.10.0' 'setuptools<80'
touch .cache/pywb/installed
