#!/usr/bin/env bash
# Unpacks real widgets from npm into .tools/widgets, for the tests to act on. Arguments name
# other packages to unpack there.
set -euo pipefail
cd "$(dirname "$0")/.."
if ! command -v npm >/dev/null; then
  echo "No npm, so there are no widgets: their tests will skip."
  exit 0
fi
[ $# -gt 0 ] || set -- quill@2.0.3 ace-builds@1.45.2 choices.js@11.2.4 flatpickr@4.6.13 \
  sortablejs@1.15.7 clusterize.js@1.0.0 bootstrap@5.3.9
for package in "$@"; do
  folder=.tools/widgets/${package%@*}
  [ -f "$folder/package.json" ] && continue
  mkdir -p "$folder"
  archive=$folder/$(npm pack --silent --pack-destination "$folder" "$package")
  tar --extract --file "$archive" --directory "$folder" --strip-components 1
  rm "$archive"
done
