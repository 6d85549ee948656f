#!/usr/bin/env bash
# Puts conda-forge's seaweedfs, an S3 server, into .tools/seaweedfs for the tests.
set -euo pipefail
target=$PWD/.tools/seaweedfs
[ -x "$target/bin/weed" ] && exit 0
if ! command -v micromamba >/dev/null; then
  echo "No micromamba, so there is no seaweedfs: the S3 test will skip."
  exit 0
fi
micromamba create --quiet --yes --prefix "$target" --override-channels --channel conda-forge seaweedfs
