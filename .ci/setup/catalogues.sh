#!/usr/bin/env bash
# pycsw, WsgiDAV and Sickle, apart from Sheaf so that their pins cannot disturb its own.
set -euo pipefail
cd "$(dirname "$0")/../.."
servers=.cache/catalogues
[ -f "$servers/installed" ] && exit 0
"${PYTHON:-python3}" -m venv "$servers"
"$servers/bin/pip" install --quiet --disable-pip-version-check --no-compile \
  'pycsw==2.6.2' 'sqlalchemy<2' setuptools 'wsgidav>=4.3,<5' cheroot 'sickle==0.7.0'
touch "$servers/installed"
