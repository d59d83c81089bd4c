#!/usr/bin/env bash
# Builds both wheels into the folder $1, from a clean copy of the source. Further arguments go to pip.
set -euo pipefail
root=$(dirname "$0")/.. out=$1
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -r "$root"/{icltools,cli,pyproject.toml,README.md,LICENSE} "$copy"
python -m pip wheel -q --no-deps -w "$out" "${@:2}" "$copy"
rm -r "$copy"/{build,cli,*.egg-info}
cp "$root/packaging/guard/pyproject.toml" "$copy"
python -m pip wheel -q --no-deps -w "$out" "${@:2}" "$copy"
