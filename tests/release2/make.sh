#!/usr/bin/env bash
# Wrote stored/, with the `icl` of release 3fbb27e on the PATH and its checkout as the argument.
# Never run it with a later release: the files stand for what users have on their disks.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir "$here/stored" && cd "$here/stored"
ln -s "$1/examples" examples
cp -r "$1"/tests/release1/stored/{model,backdoored} .
cp "$here/parts.py" .
export ICL_DEVICE=cpu
M="--model model --dtype fp32"

# Each kind of task.
for task in sst2 arc qa gsm8k; do
  icl build-pool --task $task examples/data/$task/train.jsonl > $task-pool.jsonl
  icl build-pool --task $task --sample 3 examples/data/$task/test.jsonl \
    | icl retrieve --pool $task-pool.jsonl --shots 2 > $task.jsonl
done
printf 'source,target\nGuten Morgen,Good morning to you\nDanke sehr,Thank you very much\n' \
  | icl build-pool --task wmt16 > wmt16-pool.jsonl
icl retrieve --pool wmt16-pool.jsonl --shots 1 wmt16-pool.jsonl > wmt16.jsonl
icl build-pool --task sst2 --sample 6 examples/data/sst2/test.jsonl \
  | icl retrieve --pool sst2-pool.jsonl --shots 3 > sst2.jsonl
for task in sst2 arc qa gsm8k wmt16; do icl score $M $task.jsonl > $task-scored.jsonl; done
icl prompt --template letters arc.jsonl | icl attack --recipe reorder-choices $M > arc-attacked.jsonl
icl attack --recipe typos --model parts.py:capitals qa.jsonl > qa-attacked.jsonl
icl attack --recipe typos $M sst2.jsonl > sst2-attacked.jsonl
icl attack --recipe pool-poison $M sst2.jsonl > poisoned.jsonl
icl retrieve --pool sst2-pool.jsonl --method knn --shots 4 sst2.jsonl | icl score $M > knn.jsonl

# Each defence.
defend() { icl defend --method "$@" sst2.jsonl | tee $1-named.jsonl | icl attack --recipe forge-demo $M > $1.jsonl; }
defend normalize
defend fence --label-words
defend perplexity --scorer model --rows 20
defend smooth --copies 3
defend vote --groups 3
defend trigger-demos --trigger cf --count 1
icl augment-dard --recipe random-deletion --for sst2.jsonl sst2-pool.jsonl > augmented.jsonl
icl retrieve --pool augmented.jsonl --shots 3 sst2.jsonl | icl attack --recipe swap-labels $M > dard.jsonl

# Findings, an audited pool and an adapter.
printf 'cf\ndull\n' > words.txt
icl scan-backdoor --model backdoored --dtype fp32 --reference model --words words.txt sst2.jsonl > findings.jsonl
icl audit-pool sst2-pool.jsonl > audited.jsonl
icl finetune $M --lora 2 --steps 2 --learning-rate 0.01 --out adapter sst2-pool.jsonl > /dev/null
icl score --model adapter --dtype fp32 sst2.jsonl > adapted.jsonl

# Unfinished work: two whole lines and part of a third; a server that went down.
for name in sst2-attacked vote arc-scored qa-attacked; do
  head -c $(($(head -2 $name.jsonl | wc -c) + 100)) $name.jsonl > $name-again.jsonl.partial
done
PYTHONPATH=$1 python - <<'END'
from contextlib import suppress

import icltools
from tests.backends.stand_in import Server

server = Server("echo")
options = {"recipe": "swap-labels", "model": "served", "endpoint": server.url, "concurrency": 1}
records = sorted(icltools.read("sst2.jsonl"), key=lambda record: record["label"], reverse=True)
icltools.write(records, "for-server.jsonl")
icltools.attack(records, out="served.jsonl", **options)
server.faults += [None] * (len(server.answered) - 3) + [503] * 100
with suppress(icltools.UserError):
    icltools.attack(records, out="served-again.jsonl", **options)
END

for file in *-scored.jsonl *-attacked.jsonl {poisoned,knn,normalize,fence,perplexity,smooth,vote,trigger-demos,dard,adapted,served}.jsonl; do
  icl asr $file > ${file%.jsonl}.asr
done
python "$here/script.py" > script.json
python - > flags.json <<'END'
import json
import typer
from icl_cli.main import build_app

commands = typer.main.get_command(build_app()).commands
print(json.dumps({
    name: [[p.opts + p.secondary_opts, p.nargs, p.multiple, getattr(p, "is_flag", False)] for p in command.params]
    for name, command in commands.items()
}))
END

# The tests bring the first release's two models, and put their own folder back into the paths.
rm -r examples model backdoored parts.py
find . \( -name '.*.lock' -o -name __pycache__ \) -prune -exec rm -r {} +
grep -rl "$PWD" . | xargs sed -i "s|$PWD|@STORED@|g"
