#!/usr/bin/env bash
# Builds both wheels into the folder $1. The whole one is built from a clean copy, since setuptools keeps old files.
set -euo pipefail
root=$(dirname "$0")/.. out=$1
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -r "$root"/{icltools,cli,pyproject.toml,README.md,LICENSE} "$copy"
python -m pip wheel -q --no-deps -w "$out" "$copy" "$root/packaging/guard"
