"""What a study over sizes shows, in tables and in words."""

import math
from statistics import fmean, variance

import scipy.stats

from train.study.records import Record, grouped, scores_of
from train.study.report import Rows, with_spread

SHARINGS = ("shared", "changing")
NEAR = 0.2
"""A PSNR within this many decibels of the best is as good."""


def leads(records: list[Record], score: str = "best_psnr") -> list[float]:
    """For each seed that ran both ways, how many decibels shared weights are ahead."""
    pairs = (grouped(runs, "sharing") for runs in grouped(records, "seed").values())
    return [
        pair["shared"][0].scores[score] - pair["changing"][0].scores[score]
        for pair in pairs
        if len(pair) == len(SHARINGS)
    ]


def comparison(records: list[Record], samples: str, score: str = "best_psnr") -> Rows:
    def shown(values: list[float], form: str = ".2f") -> str:
        return with_spread(values, form) if values else ""

    return [
        {"σ": f"{sigma:g}", samples: size, "input": f"{fmean(scores_of(runs, 'input_psnr')):.2f}"}
        | {way: shown(scores_of(grouped(runs, "sharing").get(way, []), score)) for way in SHARINGS}
        | {"lead of shared": shown(leads(runs, score), "+.2f")}
        for (sigma, size), runs in grouped(records, "sigma", "samples").items()
    ]


def risk_table(records: list[Record], samples: str, prefix: str) -> Rows:
    """`prefix` is that of the scores: "best_", or none for the last weights."""
    forms = {"mse": ".2f", "sure": ".2f", "rss": ".2f", "dof": ".4f"}
    return [
        {"σ": f"{sigma:g}", samples: size, "weights": way}
        | {
            name.upper(): with_spread(scores_of(runs, prefix + name), form)
            for name, form in forms.items()
        }
        for (sigma, size, way), runs in grouped(records, "sigma", "samples", "sharing").items()
    ]


def findings(records: list[Record], samples: str) -> list[str]:
    return [
        f"At σ = {sigma:g}: {_enough(runs, samples)} {_sharing(runs, samples)}"
        for sigma, runs in grouped(records, "sigma").items()
    ]


def _enough(records: list[Record], samples: str) -> str:
    best = {
        size: max(fmean(scores_of(way, "best_psnr")) for way in grouped(runs, "sharing").values())
        for size, runs in grouped(records, "samples").items()
    }
    top = max(best.values())
    if top <= fmean(scores_of(records, "input_psnr")):
        return "no run improves on its input, so more --steps are needed to tell."
    enough = min(size for size, psnr in best.items() if psnr > top - NEAR)
    if enough == max(best):
        return f"the largest set, {enough:,} {samples}, is best at {top:.2f} dB; more may help."
    return f"{enough:,} {samples} come within {NEAR} dB of the best, {top:.2f} dB."


def _sharing(records: list[Record], samples: str) -> str:
    """A lead counts if it passes Student's test at 5%, with the variance pooled over the sizes."""
    by_size = {size: leads(runs) for size, runs in grouped(records, "samples").items()}
    by_size = {size: values for size, values in by_size.items() if len(values) > 1}
    if not by_size:
        return "It takes two seeds of each kind of weights to say which is ahead."
    pooled = fmean(map(variance, by_size.values()))
    critical = scipy.stats.t.ppf(0.975, sum(len(values) - 1 for values in by_size.values()))
    verdicts: dict[str, list[str]] = {}
    for size, values in by_size.items():
        clear = abs(fmean(values)) > critical * math.sqrt(pooled / len(values))
        winner = "Shared weights lead" if fmean(values) > 0 else "Changing weights lead"
        verdict = winner if clear else "The two are within the seeds' spread"
        verdicts.setdefault(verdict, []).append(str(size))
    return " ".join(f"{x} at {', '.join(sizes)} {samples}." for x, sizes in verdicts.items())
