"""What is printed about a result: a record for JSON, and the same for people."""

import math
from collections.abc import Iterable
from typing import Any

import tfunroll

_POOLED = "rmse", "measurement_rmse", "sigma", "rss", "dof"


def record_of(result: "tfunroll.Result", with_risk: bool) -> dict[str, Any]:
    kinds = dict.fromkeys(noise.kind for noise in result.noise if noise.sigma)
    record: dict[str, Any] = {"sigma": result.sigma, "noise": " and ".join(kinds) or "no"}
    if not with_risk:
        return record
    risk = {name: value for name, value in vars(result.risk).items() if name != "error_map"}
    if risk["interval"]:
        # JSON has no infinity.
        risk["interval"] = [end if math.isfinite(end) else None for end in risk["interval"]]
    return record | {"risk": risk}


def combined(records: list[dict[str, Any]]) -> dict[str, Any]:
    """One record for the slices of a volume. A figure that any slice lacks is missing."""
    record = records[0] | {"sigma": _rms([each["sigma"] for each in records])}
    if "risk" not in record:
        return record
    risks = [each["risk"] for each in records]
    # The reason that is kept is that of the slice with the fewest figures.
    risk = dict(min(risks, key=lambda each: sum(each[name] is not None for name in _POOLED)))
    for name in _POOLED:
        values = [each[name] for each in risks]
        pool = math.fsum if name in ("rss", "dof") else _rms
        risk[name] = None if None in values else pool(values)
    methods = dict.fromkeys(each["method"] for each in risks if each["method"])
    risk["method"] = " and ".join(methods) or None
    if len(risks) > 1:
        risk |= _pooled_psnr(risks)
    return record | {"risk": risk}


def _pooled_psnr(risks: list[dict[str, Any]]) -> dict[str, Any]:
    """Against the highest of the slices' peaks. Their errors are not taken to average out."""
    if any(each["psnr"] is None for each in risks):
        return {"psnr": None, "interval": None}
    peaks = [each["rmse"] * 10 ** (each["psnr"] / 20) for each in risks]

    def pooled(figures: Iterable[float | None]) -> float | None:
        errors = [
            0 if figure is None else peak / 10 ** (figure / 20)
            for peak, figure in zip(peaks, figures, strict=True)
        ]
        return 20 * math.log10(max(peaks) / _rms(errors)) if any(errors) else None

    ends = zip(*(each["interval"] for each in risks), strict=True)
    return {"psnr": pooled(each["psnr"] for each in risks), "interval": list(map(pooled, ends))}


def of_pages(records: list[dict[str, Any]]) -> dict[str, Any]:
    """A file's record. Unlike pages may have other units, so their figures are not pooled."""
    return records[0] if len(records) == 1 else {"pages": records}


def describe(record: dict[str, Any]) -> str:
    pages = enumerate(record.get("pages", ()), 1)
    about = "".join(f"\n page {number}:{_about(page)}" for number, page in pages) or _about(record)
    return f"{record['input']} -> {record['output']}:{about}"


def _about(record: dict[str, Any]) -> str:
    lines = [" {noise} noise, σ = {sigma:.3g}".format_map(record)]
    if assumptions := record.get("assumptions"):
        lines.append(f"read as: {', '.join(assumptions)}")
    if risk := record.get("risk"):
        if risk["measurement_rmse"] is None and risk["psnr"] is None:
            lines.append(f"no error estimate: {risk['reason']}")
        else:
            lines += filter(None, [_figures(risk), risk["reason"]])
    return "\n  ".join(lines)


def _rms(values: list[float]) -> float:
    return math.hypot(*values) / math.sqrt(len(values))


def _figures(risk: dict[str, Any]) -> str:
    if risk["psnr"] is None:
        error = f"measurement RMSE {risk['measurement_rmse']:.3g}"
    else:
        low, high = (math.inf if end is None else end for end in risk["interval"])
        error = (
            f"PSNR {risk['psnr']:.1f} dB (95%: {low:.1f} to {high:.1f}), RMSE {risk['rmse']:.3g}"
        )
    rss = "" if risk["rss"] is None else f", RSS {risk['rss']:.3g}"
    dof = "" if risk["dof"] is None else f", DOF {risk['dof']:,.0f}"
    return f"{error}{rss}{dof}, by {risk['method']}"
