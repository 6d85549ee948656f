#!/usr/bin/env bash
# Installs the committed tree outside the checkout, as a wheel and from a git URL, and runs each.
set -euo pipefail
root=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cd "$scratch"
"$root/.venv/bin/python" -m venv venv
venv/bin/pip wheel --quiet --no-deps "$root"
# The dependencies take longest, so a quicker installer than pip may bring them.
VIRTUAL_ENV=$scratch/venv ${INSTALLER:-venv/bin/pip} install --quiet \
  --constraint "$root/constraints.txt" ./*.whl
for source in ./*.whl "git+file://$root"; do
  venv/bin/pip uninstall --quiet --yes gui-rollout
  venv/bin/pip install --quiet --constraint "$root/constraints.txt" "$source"
  ${SANDBOX:-} venv/bin/rollout run | tee log
  grep -Eq '^all +9 +100%' log
done
VIRTUAL_ENV=$scratch/venv ${INSTALLER:-venv/bin/pip} install --quiet \
  --constraint "$root/constraints.txt" "$(echo ./*.whl)[serve]"
${SANDBOX:-} venv/bin/python "$root/scripts/check_servers.py" runs/*
