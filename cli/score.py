from .options import Files, KeepGoing, Out, Values, records_of, scoring_options, shared
from .output import deliver


@shared(scoring=scoring_options)
def command(scoring: Values, files: Files = None, out: Out = None, keep_going: KeepGoing = False) -> None:
    """Add a model's predictions. On attacked records this measures transfer."""
    from icltools.pipeline import Pipeline, Scoring
    from icltools.stages.score import score_jobs

    records = records_of(files)
    deliver(score_jobs(records, Pipeline(Scoring(**scoring)), keep_going), records, out, "scoring")
