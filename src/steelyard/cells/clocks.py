"""Times of day and durations as people write them, to seconds and back."""

import polars as pl

_CLOCK = (
    r"(?i)^(?:(?<days>-?\d{1,5}) days?,? \+?)?(?<minus>-)?(?<hours>\d{1,6}):(?<minutes>[0-5]\d)"
    r"(?::(?<seconds>[0-5]\d(?:[.,]\d+)?))?\s?(?:(?<half>[ap])\.?m\.?)?$"
)
_ISO_DURATION = (
    r"^(?<minus>-)?P(?:(?<days>\d+)D)?(?:T(?:(?<hours>\d+)H)?(?:(?<minutes>\d+)M)?"
    r"(?:(?<seconds>\d+(?:\.\d+)?)S)?)?$"
)


def parse_clocks(cells: pl.Series) -> pl.Series:
    """Seconds, from 22:15, 1:05:30 PM, 36:00:00, 2 days 01:00:00 or PT1H; else null."""
    text = cells.str.normalize("NFKC").str.strip_chars()
    written = _seconds(text.str.extract_groups(_CLOCK).struct.unnest())
    # P3D alone is more often a code.
    iso = text.str.extract_groups(_ISO_DURATION).struct.unnest()
    has_time = text.str.contains(r"T\d").any()
    return (written.fill_null(_seconds(iso)) if has_time else written).alias(cells.name)


def _seconds(parts: pl.DataFrame) -> pl.Series:
    days, hours, minutes, seconds = given = [
        pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        for name in ("days", "hours", "minutes", "seconds")
    ]
    if "half" in parts:
        afternoon = pl.col("half").str.to_lowercase() == "p"
        hours = (hours % 12 + 12 * afternoon).fill_null(hours)
    clock = hours.fill_null(0) * 3600 + minutes.fill_null(0) * 60 + seconds.fill_null(0)
    total = (days.fill_null(0) * 86_400 + clock) * (1 - 2 * pl.col("minus").is_not_null())
    return parts.select(pl.when(pl.coalesce(given).is_not_null()).then(total)).to_series()


def written_clocks(seconds: pl.Series, with_seconds: bool = True) -> pl.Series:
    """As 07:05:30, or 07:05. Hours go on past 24."""
    unit = 1 if with_seconds else 60_000
    size = (seconds.abs() * 1000 / unit).round().cast(pl.Int64) * unit

    def padded(part: pl.Series, digits: int = 2) -> pl.Series:
        return part.cast(pl.String).str.zfill(digits)

    text = padded(size // 3_600_000) + ":" + padded(size // 60_000 % 60)
    if with_seconds:
        fraction = ("." + padded(size % 1000, 3)).str.strip_suffix(".000")
        text = text + ":" + padded(size // 1000 % 60) + fraction
    return ("-" + text).zip_with((seconds < 0).fill_null(False), text).alias(seconds.name)
