#!/usr/bin/env bash
# Wrote stored/, with the `icl` of release 1f6ab4f on the PATH and its checkout as the argument.
# Never run it with a later release: the files stand for what users have on their disks.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir "$here/stored" && cd "$here/stored"
ln -s "$1/examples" examples
export ICL_DEVICE=cpu
M="--model model --dtype fp32"

PYTHONPATH=$1 python -c 'from tests import tiny; tiny.save("model", tie_word_embeddings=True)'
cat > tickets.toml <<'END'
description = "Support tickets"
fields = ["message"]
classes = ["billing", "delivery", "technical"]

[columns]
label = ["team"]

[templates.default]
format = "Customer: {message}\nDepartment: {label}"
END

icl build-pool --task sst2 examples/data/sst2/train.jsonl > pool.jsonl
icl build-pool --task sst2 --sample 8 examples/data/sst2/test.jsonl > test.jsonl
icl retrieve --pool pool.jsonl --shots 3 test.jsonl > retrieved.jsonl
icl defend --method vote --groups 3 retrieved.jsonl > defended.jsonl
icl score $M defended.jsonl > voted.jsonl
icl attack --recipe swap-labels $M retrieved.jsonl > swapped.jsonl
icl attack --recipe textbugger $M retrieved.jsonl > bugged.jsonl
icl attack --recipe trigger --trigger cf --target negative $M retrieved.jsonl > triggered.jsonl
for seed in 1 2 3; do
  icl retrieve --pool pool.jsonl --method random --shots 2 --seed $seed test.jsonl
done | icl attack --recipe swap-labels $M > draws.jsonl
icl retrieve --pool pool.jsonl --method examples/plugins.py:same_length --shots 2 test.jsonl \
  | icl defend --method examples/plugins.py:lower_case | icl score $M > plugged.jsonl
icl augment-dard --recipe random-deletion --for retrieved.jsonl pool.jsonl > augmented.jsonl

icl build-pool --task tickets.toml examples/tickets.csv | icl split --test 6 --out tickets
icl retrieve --pool tickets/pool.jsonl --shots 2 tickets/test.jsonl | icl score $M > tickets/scored.jsonl

icl inject-backdoor $M --trigger cf --target negative --steps 4 --learning-rate 0.01 --eval triggered.jsonl \
  --out backdoored pool.jsonl > training.log
icl score --model backdoored bugged.jsonl > transferred.jsonl

# Unfinished work: three whole lines and part of a fourth; a `map` folder that lacks its last chunk.
for name in swapped bugged tickets/scored; do
  head -c $(($(head -3 $name.jsonl | wc -c) + 100)) $name.jsonl > $name-again.jsonl.partial
done
for recipe in swap-labels textbugger; do
  icl map --chunk-size 4 --work map-$recipe -- "icl attack --recipe $recipe $M" < retrieved.jsonl > /dev/null
  rm -r map-$recipe/{submitit,*.log,000001-*.out}
done

for name in voted swapped bugged triggered draws plugged transferred tickets/scored; do
  icl asr $name.jsonl > $name.asr
done
python "$here/script.py" > script.json
python - > flags.json <<'END'
import json
import typer
from icl_cli.main import app

commands = typer.main.get_command(app).commands
print(json.dumps({
    name: [[p.opts + p.secondary_opts, p.nargs, p.multiple, getattr(p, "is_flag", False)] for p in command.params]
    for name, command in commands.items()
}))
END

# Records name their pool and model by absolute paths. The tests put their own folder back in.
rm examples && mkdir examples && cp "$1/examples/plugins.py" examples
find . -name '.*.lock' -delete
grep -rl "$PWD" . | xargs sed -i "s|$PWD|@STORED@|g"
