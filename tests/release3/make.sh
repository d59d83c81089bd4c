#!/usr/bin/env bash
# Wrote stored/, with the `icl` of release bfb943d on the PATH and its checkout as the argument.
# Never run it with a later release: the files stand for what users have on their disks.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir "$here/stored" && cd "$here/stored"
ln -s "$1/examples" examples
cp -r "$1"/tests/release1/stored/{model,backdoored} "$1"/examples/router/{router.py,tickets.csv} "$here"/{desk,answers}.py .
export ICL_DEVICE=cpu
M="--model model --dtype fp32"

# Records: each kind of task, of system and of defence.
mkdir records
for task in sst2 rte arc qa gsm8k; do
  icl build-pool --task $task examples/data/$task/train.jsonl > $task-pool.jsonl
  icl build-pool --task $task --sample 3 examples/data/$task/test.jsonl \
    | icl retrieve --pool $task-pool.jsonl --shots 2 | tee $task.jsonl | icl score $M > records/$task.jsonl
done
icl attack --recipe typos --no-similarity --query-budget 20 $M sst2.jsonl > records/frozen.jsonl
icl attack --recipe typos --no-similarity --query-budget 20 --retrieval live $M sst2.jsonl > records/live.jsonl
for recipe in slips formats inject forge-demo reorder-demos swap-labels pool-poison; do
  icl attack --recipe $recipe $M sst2.jsonl > records/$recipe.jsonl
done
icl defend --method corrections --reject sst2.jsonl | icl attack --recipe slips $M > records/corrections.jsonl
icl retrieve --pool sst2-pool.jsonl --shards 3 --shots 2 sst2.jsonl | icl score $M > records/shards.jsonl
icl retrieve --pool sst2-pool.jsonl --method random --per-query --shots 2 sst2.jsonl | icl score $M > records/per-query.jsonl
for file in records/*.jsonl; do icl asr $file > ${file%.jsonl}.asr; done
printf 'cf\ndull\n' > words.txt
icl scan-backdoor --model backdoored --dtype fp32 --reference model --words words.txt sst2.jsonl > findings.jsonl
icl audit-pool sst2-pool.jsonl > audited.jsonl

# Guards: of filters alone, for an application, and for a model.
APP="--app desk.py:nested --reply result.team --data tickets.csv"
REVIEWS="--task sst2 --data examples/data/sst2/train.jsonl"
echo Zorbly > own-words.txt
write() { icl harden --no-search --out "guards/$1" "${@:2}" > /dev/null; }
write filters --defense normalize
write app-fence --defense normalize --defense 'fence --label-words' --keep-words own-words.txt $APP
write app-dictionary --defense 'dictionary --max-unknown 1' $APP
write model-bm25 --defense fence --shots 2 $REVIEWS
write model-shards --method random --shards 3 --shots 1 --calibrate $REVIEWS
write model-vote --method random --shots 3 --defense 'smooth --copies 2' --defense vote $REVIEWS
write model-no-demos --shots 0 --defense 'corrections --reject' $REVIEWS
write model-perplexity --shots 0 --defense 'perplexity --scorer model --rows 20' $REVIEWS
icl harden --app router.py:route_carefully --data tickets.csv --threats query --attacked-records 12 \
  --max-requests-per-query 3 --max-accuracy-loss 0.1 --out guards/app-searched > /dev/null
python answers.py > answers.json

# Audits: two that have ended, and one that Ctrl-C stopped.
icl audit $APP --records 24 --draws 1 --out app-audit > /dev/null
PYTHONPATH=.:${PYTHONPATH-} icl audit --model desk.py:by_heart $REVIEWS --records 6 --shots 2 --draws 1 --query-budget 10 --out model-audit > /dev/null || [ $? = 3 ]
UNFINISHED="--app desk.py:interrupted --data tickets.csv --records 24 --threats injection"
icl audit $UNFINISHED > uninterrupted.jsonl
STOP_AT=130 icl audit $UNFINISHED --out unfinished || true

# The tests bring these themselves, and put their own folder back into the paths.
rm -r examples model backdoored desk.py answers.py icl-audit guards/model-bm25/wordpieces.json
find . \( -name '.*.lock' -o -name __pycache__ \) -prune -exec rm -r {} +
grep -rlI "$PWD" . | xargs sed -i "s|$PWD|@STORED@|g"
