#!/usr/bin/env bash
# SeaweedFS, an S3-compatible server, from conda-forge.
set -euo pipefail
cd "$(dirname "$0")/../.."

[ -x .cache/seaweedfs/bin/weed ] && exit 0
micromamba create --yes --quiet --prefix "$PWD/.cache/seaweedfs" --channel conda-forge seaweedfs
