#!/usr/bin/env bash
# Unpacks one of BrowserGym's suites and its core for the tests, each in a folder of its own.
# Without their dependencies, since those pin an old Playwright.
set -euo pipefail
cd "$(dirname "$0")/.."
for package in browsergym-timewarp==0.2.1 browsergym-core==0.14.3; do
  folder=.tools/${package%==*}
  [ -d "$folder" ] || .venv/bin/uv pip install --quiet --no-deps --target "$folder" "$package"
done
