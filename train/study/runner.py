"""Running what is missing of a study, and writing it up."""

import gc
import os
import shutil
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from tfunroll.errors import InputError
from tfunroll.training.run_folder import check_same
from train.study.base import Study
from train.study.plan import Share
from train.study.records import Cell, Record, name_of
from train.study.report import Report


def run_study(study: Study, share: Share) -> Report:
    """Only the first seed tries every choice, so a cell's seeds go to one machine."""
    if os.environ.get("TF_CONFIG"):
        raise InputError("machines divide a study with --share; unset TF_CONFIG")
    folder, cells, seeds = study.plan.folder, study.cells(), range(study.plan.seeds)
    for path in folder.glob("records/[!.]*.json"):
        before = dict.fromkeys(study.protocol) | Record.read(path).protocol
        check_same(before, study.protocol, folder)

    def path_of(cell: Cell, seed: int) -> Path:
        return folder / "records" / f"{name_of(cell, seed)}.json"

    own = [(cell, seed) for seed in seeds for cell in cells[share.number - 1 :: share.machines]]
    missing = [run for run in own if not path_of(*run).exists()]
    for cell, seed in tqdm(missing, "study", len(own), initial=len(own) - len(missing), unit="run"):
        choices = [Record.read(path_of(cell, 0)).choice] if seed else study.choices
        record = study.measure(cell, seed, choices)
        replace(record, protocol=study.protocol).write(path_of(cell, seed))
        shutil.rmtree(study.scratch(cell, seed), ignore_errors=True)
        # Each run leaves a network behind, in a cycle.
        gc.collect()

    paths = [path_of(cell, seed) for cell in cells for seed in seeds]
    records = [Record.read(path) for path in paths if path.exists()]
    report = study.present(records)
    if len(records) < len(paths):
        report.findings.insert(0, f"So far {len(records)} of {len(paths)} runs have finished.")
    rows = [{"setting": name, "value": value} for name, value in study.protocol.items()]
    report.table("Protocol", rows, "The preset is that of each run, and the rest overrides it.")
    report.write(folder)
    return report
