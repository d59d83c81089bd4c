import math
import re


def system(cues, classes=2, sureness=3.0):
    """A victim that gives the answer that the query is marked with, unless a cue outweighs it."""

    def victim(prompts):
        results = []
        for prompt in prompts:
            query = prompt.rpartition("\n\n")[2]
            scores = [sureness * (f"<{i}>" in query) for i in range(classes)]
            for cue, (target, weight) in cues.items():
                scores[target] += weight * bool(re.search(rf"\b{cue}\b", query))
            results.append([math.exp(score) / sum(map(math.exp, scores)) for score in scores])
        return results

    return victim
