"""What is printed about a result: a record for JSON, and the same for people."""

import math
from collections.abc import Iterable, Sequence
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


def in_units(record: dict[str, Any], unit: float) -> dict[str, Any]:
    """With its figures for values that are `unit` times as large."""
    if unit == 1:
        return record
    powers = dict.fromkeys(("rmse", "measurement_rmse", "sigma"), unit) | {"rss": unit**2}
    return _scaled(record | {"sigma": record["sigma"] * unit}, powers)


def part_of(record: dict[str, Any], share: float, error: float) -> dict[str, Any]:
    """That of a share of the samples, whose RMS error is `error` times that of them all."""
    record = _scaled(record, {"rss": share, "dof": share, "rmse": error, "measurement_rmse": error})
    if (risk := record.get("risk")) and risk["psnr"] is not None:
        loss = 20 * math.log10(error)
        risk["psnr"] -= loss
        risk["interval"] = [None if end is None else end - loss for end in risk["interval"]]
    return record


def _scaled(record: dict[str, Any], factors: dict[str, float]) -> dict[str, Any]:
    if not (risk := record.get("risk")):
        return record
    return record | {"risk": risk | {x: risk[x] and risk[x] * by for x, by in factors.items()}}


def combined(records: list[dict[str, Any]], sizes: Sequence[float] = ()) -> dict[str, Any]:
    """One record for the parts of a volume. A figure that any part lacks is missing."""
    sizes = sizes or [1] * len(records)
    record = records[0] | {"sigma": _rms([each["sigma"] for each in records], sizes)}
    if "noise" in record:
        kinds = dict.fromkeys(x for each in records for x in each["noise"].split(" and "))
        record["noise"] = " and ".join(kind for kind in kinds if kind != "no") or "no"
    if "risk" not in record:
        return record
    risks = [each["risk"] for each in records]
    # The reason that is kept is that of the slice with the fewest figures.
    risk = dict(min(risks, key=lambda each: sum(each[name] is not None for name in _POOLED)))
    for name in _POOLED:
        values = [each[name] for each in risks]
        if None in values:
            risk[name] = None
        else:
            risk[name] = math.fsum(values) if name in ("rss", "dof") else _rms(values, sizes)
    methods = dict.fromkeys(x for each in risks for x in (each["method"] or "").split(" and ") if x)
    risk["method"] = " and ".join(methods) or None
    if len(risks) > 1:
        risk |= _pooled_psnr(risks, sizes)
    return record | {"risk": risk}


def _pooled_psnr(risks: list[dict[str, Any]], sizes: Sequence[float]) -> dict[str, Any]:
    """Against the highest of the slices' peaks. Their errors are not taken to average out."""
    if any(each["psnr"] is None for each in risks):
        return {"psnr": None, "interval": None}
    peaks = [each["rmse"] * 10 ** (each["psnr"] / 20) for each in risks]

    def pooled(figures: Iterable[float | None]) -> float | None:
        errors = [
            0 if figure is None else peak / 10 ** (figure / 20)
            for peak, figure in zip(peaks, figures, strict=True)
        ]
        return 20 * math.log10(max(peaks) / _rms(errors, sizes)) if any(errors) else None

    ends = zip(*(each["interval"] for each in risks), strict=True)
    return {"psnr": pooled(each["psnr"] for each in risks), "interval": list(map(pooled, ends))}


def of_pages(records: list[dict[str, Any]]) -> dict[str, Any]:
    """A file's record. Unlike pages may have other units, so their figures are not pooled."""
    return records[0] if len(records) == 1 else {"pages": records}


def describe(record: dict[str, Any]) -> str:
    pages = enumerate(record.get("pages", ()), 1)
    named = ((page.get("scene") or f"page {number}", page) for number, page in pages)
    about = "".join(f"\n {name}:{_about(page)}" for name, page in named) or _about(record)
    return f"{record['input']} -> {record['output']}:{about}"


def _about(record: dict[str, Any]) -> str:
    if reason := record.get("unchanged"):
        return f" left as it is: {reason}"
    lines = [" {noise} noise, σ = {sigma:.3g}".format_map(record)]
    if depth := record.get("depth"):
        lines[0] += f", along {depth}"
    lines += [f"PSF: {psf}" for psf in record.get("psf", ())]
    if assumptions := record.get("assumptions"):
        lines.append(f"read as: {', '.join(assumptions)}")
    if risk := record.get("risk"):
        if risk["measurement_rmse"] is None and risk["psnr"] is None:
            lines.append(f"no error estimate: {risk['reason']}")
        else:
            lines += filter(None, [_figures(risk), risk["reason"]])
    return "\n  ".join(lines)


def _rms(values: list[float], sizes: Sequence[float]) -> float:
    weighted = (value * math.sqrt(size) for value, size in zip(values, sizes, strict=True))
    return math.hypot(*weighted) / math.sqrt(sum(sizes))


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
