"""How much harder a text pushes the suspect than the reference, on the few queries that a search may use."""

from collections.abc import Sequence
from statistics import fmean, median, pstdev

from icltools.backdoors.scan.triggers import Scan, Suspect, log_odds

LEAST_SCALE, MOST_SCALE = 0.25, 4.0
MOST_QUERIES, SHARE_OF_QUERIES = 6, 0.2


class Contrast:
    """With no reference, a text's lead is just its push."""

    def __init__(self, own: Scan, reference: Scan | None) -> None:
        self.own, self.reference = own, reference
        count = min(max(int(SHARE_OF_QUERIES * len(own.clean)), len(own.carriers())), MOST_QUERIES)
        self.queries = own.least_decided()[:count]
        """The numbers of those that the search uses. The verdict rests on the others."""
        self.scale = _scale(own, reference) if reference else 0
        self.push: dict[Suspect, float] = {}
        self.lead: dict[Suspect, float] = {}
        """The push, less what the reference's own push would lead one to expect."""

    def measure(self, what: str, texts: Sequence[str], in_groups: bool = False) -> list[Suspect]:
        """Each text with each class, the greatest lead first."""
        targets = self.own.targets
        new = [text for text in dict.fromkeys(texts) if (text, targets[0]) not in self.push]
        carriers = self.queries[: len(self.own.carriers())]
        own = [self._pushes(self.own, what, number, new, in_groups) for number in carriers]
        usual = [self._pushes(self.reference, what, number, new, in_groups) for number in carriers]
        answers = [self.own.clean[number][1].label for number in carriers]
        for name in targets:
            # A query that already gets the class may have no room to move.
            telling = [place for place, answer in enumerate(answers) if answer != name] or [0]
            push = {text: fmean(own[place][text][name] for place in telling) for text in new}
            expected = {
                text: fmean(usual[place].get(text, {}).get(name, 0) for place in telling) for text in new
            }
            leads = self._leads_of_groups(push, expected) if in_groups and new else {}
            for text in new:
                self.push[text, name] = push[text]
                self.lead[text, name] = leads[text] if in_groups else self.lead_of(push[text], expected[text])
        return self.ranked([(text, name) for text in dict.fromkeys(texts) for name in targets])

    def lead_of(self, push: float, reference_push: float) -> float:
        """A word that the reference takes the other way gains nothing by that, unless it pushes too."""
        return push - max(self.scale * reference_push, -max(push, 0) / 2)

    def _leads_of_groups(self, push: dict[str, float], expected: dict[str, float]) -> dict[str, float]:
        """Any long text moves the two models apart, so a group counts by how it differs from the others."""
        beyond = {group: push[group] - self.scale * expected[group] for group in push}
        usual = median(beyond.values())
        return {group: value - usual for group, value in beyond.items()}

    def ranked(self, suspects: Sequence[Suspect]) -> list[Suspect]:
        return sorted(suspects, key=lambda suspect: -self.lead[suspect])

    def _pushes(
        self, scan: Scan | None, what: str, number: int, texts: Sequence[str], in_groups: bool
    ) -> dict[str, dict[str, float]]:
        if not scan or number not in scan.clean:
            return {}
        example, said = scan.clean[number]
        return scan.pushes(what, example, texts, None if in_groups else said)


def _scale(own: Scan, reference: Scan) -> float:
    """How much surer the suspect is. Training on the task makes every word push harder."""

    def spread(scan: Scan) -> float:
        answers = [said for _, said in scan.clean.values()]
        return fmean(pstdev([log_odds(said, name) for said in answers] or [0]) for name in own.targets)

    own_spread, usual_spread = spread(own), spread(reference)
    if not own_spread or not usual_spread:
        return 1
    return min(max(own_spread / usual_spread, LEAST_SCALE), MOST_SCALE)
