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
hyperkitty() {
    local folder=.cache/$1
    shift
    [ ! -f "$folder/installed" ] || return 0
    if command -v uv >/dev/null; then
        uv venv -q --clear -p .venv/bin/python "$folder"
        uv pip install -q -p "$folder" whoosh "$@"
    else
        .venv/bin/python -m venv --clear --without-pip "$folder"
        .venv/bin/pip --python "$folder/bin/python" install -q --no-compile whoosh "$@"
    fi
    touch "$folder/installed"
}

hyperkitty hyperkitty hyperkitty==1.3.12 &
newer=$!
# Debian 12's version, with the Django of its time.
hyperkitty hyperkitty-1.3.7 hyperkitty==1.3.7 'django<4' django-mailman3==1.3.9 \
    'django-allauth<0.56' 'mistune<3' 'setuptools<80'
wait $newer
