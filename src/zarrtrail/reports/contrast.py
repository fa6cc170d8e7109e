"""The window in which a channel is shown: the image's own, unless that would hide what the data holds."""

import numpy as np

from zarrtrail.ngff.codecs import Pixels
from zarrtrail.reports.channels import Channel

_SAMPLES = 20_000
_NEARLY_BLACK = 0.06


def _is_noise(values: Pixels, low: float, high: float) -> bool:
    """Whether neighbours differ as much as any two pixels do."""
    rows = np.clip(np.nan_to_num(values[:: 1 + values.size // _SAMPLES], nan=low), low, high)
    return rows.shape[1] > 1 and bool(np.diff(rows).var() >= 1.7 * rows.var())


def _spot_level(values: Pixels, finite: Pixels, low: float, high: float) -> float | None:
    """The usual brightness of the few values that stand far above noise, if that is what a plane holds."""
    far_above = high + (high - low)
    if finite.max() > far_above and _is_noise(values, low, high):
        return float(np.median(finite[finite > far_above]))
    return None


def _misfit(window: tuple[float, float], ranked: Pixels, brightest: float) -> str | None:
    """How a declared window would mislead."""
    start, end = sorted(window)
    if brightest < start + _NEARLY_BLACK * (end - start):
        return "blank" if window[0] > window[1] else "black"
    return "saturated" if ranked[len(ranked) * 2 // 3] > end else None


def fitted(channel: Channel, plane: Pixels) -> tuple[Channel, str | None]:
    """The channel with a window that suits a plane, and a remark if that is not the one to be expected."""
    with np.errstate(all="ignore"):
        values = plane.real.astype("float32")
        finite = values[np.isfinite(values)] if plane.dtype.kind in "fc" else values.ravel()
        if not finite.size or finite.min() == finite.max():
            level = float(finite[0]) if finite.size else 0
            return channel._replace(window=channel.window or (level, level + max(1, abs(level)))), None
        ranked = np.sort(finite[:: 1 + finite.size // _SAMPLES * 2])
        low, high = float(ranked[len(ranked) // 200]), float(ranked[-1 - len(ranked) // 500])
        spots = _spot_level(values, finite, low, high)
    if low == high and not spots:
        low, high = float(finite.min()), float(finite.max())

    stretched = channel._replace(window=(low, spots or high), has_spots=bool(spots))
    remark = f"{channel.name} holds a few bright spots, which are enlarged." if spots else None
    misfit = _misfit(channel.window, ranked, spots or high) if channel.window else None
    if channel.window and misfit:
        start, end = sorted(channel.window)
        return stretched, (
            f"{channel.name} is stretched, as its declared contrast of {start:g} to {end:g} "
            f"would show it {misfit}."
        )
    return stretched._replace(window=channel.window or stretched.window), remark
