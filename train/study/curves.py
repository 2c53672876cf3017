"""How the runs validated as they trained, which shows whether they were long enough."""

from statistics import fmean

from matplotlib.figure import Figure

from train.study.records import Record, Trial, grouped
from train.study.report import Report, Rows
from train.study.size_figures import panels

COLUMNS = 2
SHOWN_RANGE = 4.0
"""In decibels below a panel's highest score, so that the first steps do not flatten the rest."""


def present(records: list[Record], report: Report, apart: tuple[str, ...], score: str) -> None:
    """The settings in `apart` get panels of their own."""
    caption = "One line for each seed, with the choice that validated best."
    report.figure("validation", "Validation curves", caption, _figure(records, apart, score))
    caption = (
        f"Validation {score} in dB, for each choice that was tried. The late gain is from the "
        "third fifth of a run to the fourth: a run that still gains there needs more --steps."
    )
    report.table("Validation", _table(records), caption)


def late_gain(trial: Trial) -> float:
    """The mean score from 60 to 80% of the run, less that from 40 to 60%, or else NaN."""
    steps = trial.curve[-1].step
    before, after = (
        [
            point.score
            for point in trial.curve
            if fifth * steps < 5 * point.step <= (fifth + 1) * steps
        ]
        for fifth in (2, 3)
    )
    return fmean(after) - fmean(before) if before and after else float("nan")


def _label(settings: dict[str, object]) -> str:
    return ", ".join(f"{name} {value}" for name, value in settings.items() if value is not None)


def _table(records: list[Record]) -> Rows:
    def outcome(trial: Trial) -> dict[str, object]:
        if not trial.curve:
            return {"best": "diverged"}
        scores = {"best": f"{trial.peak.score:.2f}", "at step": trial.peak.step}
        return scores | {
            "last": f"{trial.curve[-1].score:.2f}",
            "late gain": f"{late_gain(trial):+.2f}",
        }

    blank = dict.fromkeys(("best", "at step", "last", "late gain"), "")
    return [
        {"run": _label(record.cell | {"seed": record.seed}), "choice": _label({**trial.choice})}
        | blank
        | outcome(trial)
        for record in records
        for trial in record.trials
    ]


def _figure(records: list[Record], apart: tuple[str, ...], score: str) -> Figure:
    groups = list(grouped(records, *apart).values())
    figure, grid = panels(-(-len(groups) // COLUMNS), min(len(groups), COLUMNS), 2.8)
    colours: dict[str, str] = {}
    for axes, runs in zip(grid.flat, groups, strict=False):
        for run in runs:
            label = _label({name: x for name, x in run.cell.items() if name not in apart})
            colour = colours.setdefault(label, f"C{len(colours)}")
            steps, scores, *_ = zip(*run.trial.curve, strict=True)
            axes.plot(steps, scores, color=colour, lw=1, label="" if run.seed else label)
        peaks = [run.trial.peak.score for run in runs]
        lowest = min(min(peaks) - 0.5, max(peaks) - SHOWN_RANGE)
        axes.set_ylim(max(axes.get_ylim()[0], lowest), max(peaks) + 0.2)
        axes.set_title(_label({name: runs[0].cell[name] for name in apart}), size=10)
        axes.set(xlabel="step", ylabel=f"validation {score}, dB")
        axes.grid(alpha=0.3)
    for axes in grid.flat[len(groups) :]:
        axes.remove()
    grid[0, 0].legend(fontsize=8)
    return figure
