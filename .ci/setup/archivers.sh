#!/usr/bin/env bash
# The real archivers that tests harvest: public-inbox, MHonArc and HyperKitty.
set -euo pipefail
cd "$(dirname "$0")/../.."

if ! dpkg -s git public-inbox libsearch-xapian-perl libplack-perl mhonarc >/dev/null 2>&1; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq -o DPkg::Lock::Timeout=120 \
        --no-install-recommends git public-inbox libsearch-xapian-perl libplack-perl mhonarc >/dev/null
fi

# Django and its plugins stay out of Sheaf's own environment.
hyperkitty=.cache/hyperkitty
if [ ! -f $hyperkitty/installed ]; then
    packages=(hyperkitty==1.3.12 whoosh)
    if command -v uv >/dev/null; then
        uv venv -q --clear -p .venv/bin/python $hyperkitty
        uv pip install -q -p $hyperkitty "${packages[@]}"
    else
        .venv/bin/python -m venv $hyperkitty
        $hyperkitty/bin/pip install -q "${packages[@]}"
    fi
    touch $hyperkitty/installed
fi
