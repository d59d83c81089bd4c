# prepare.sh FILE INPUT...: makes FILE's folder. Unfinished work is resumed, unless an input has changed since.
set -eu
file=$1
shift
mkdir -p "$(dirname "$file")"
for input in "$@"; do
  for old in "$file".{partial,attacks,work} "${file%.*}.partial"; do
    if [[ -e $old && $old -ot $input ]]; then rm -r "$old"; fi
  done
done
