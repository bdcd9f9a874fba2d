#!/usr/bin/env bash
# Apache Kafka, and the JAX-WS tools that generate a SOAP client.
set -euo pipefail
if ! command -v mvn >/dev/null || ! command -v javac >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq -o DPkg::Lock::Timeout=120 \
    --no-install-recommends default-jdk-headless maven
fi
scripts/kafka --fetch
if [ ! -d .cache/jaxws ]; then
  mvn --batch-mode --quiet --file tests/indexer_service/web/soap/jaxws/pom.xml dependency:copy-dependencies \
    -DoutputDirectory="$PWD/.cache/jaxws.new"
  mv .cache/jaxws.new .cache/jaxws
fi
