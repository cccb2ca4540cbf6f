import pytest

from envhealth.api import builtin_marker
from envhealth.core.bands import GIB, MIB, Bands

DISK, RSS = builtin_marker("disk_free_band").bands, builtin_marker("rss_band").bands


@pytest.mark.parametrize(
    ("bands", "reading", "previous", "band"),
    [
        (DISK, 0, None, "<1GiB"),
        (DISK, GIB - 1, None, "<1GiB"),
        (DISK, GIB, None, "1-2GiB"),
        (DISK, 8 * GIB, None, "≥8GiB"),
        (DISK, 4 * GIB - 1, "4-8GiB", "2-4GiB"),
        (DISK, int(4.39 * GIB), "2-4GiB", "2-4GiB"),
        (DISK, int(4.4 * GIB), "2-4GiB", "4-8GiB"),
        (DISK, int(4.1 * GIB), "<1GiB", "2-4GiB"),
        (DISK, int(4.1 * GIB), "unknown", "4-8GiB"),
        (RSS, 0, None, "0-512MiB"),
        (RSS, 512 * MIB, "0-512MiB", "512-1024MiB"),
        (RSS, 448 * MIB + 1, "512-1024MiB", "512-1024MiB"),
        (RSS, 448 * MIB, "512-1024MiB", "0-512MiB"),
        (RSS, 1000 * MIB, "4096-4608MiB", "1024-1536MiB"),
        (RSS, 100 * GIB, "unknown", "102400-102912MiB"),
    ],
)
def test_a_band_has_its_lower_edge_and_is_left_for_a_better_one_with_a_margin(
    bands, reading, previous, band
):
    assert bands.band(reading, previous) == band


@pytest.mark.parametrize(
    ("edges", "labels", "worse", "message"),
    [
        ([2, 1], "abc", "higher", "ascending"),
        ([1], "abc", "higher", "one more"),
        ([1], "aa", "higher", "distinct"),
        ([1], "ab", "up", "'up'"),
    ],
)
def test_bands_that_make_no_sense_are_refused(edges, labels, worse, message):
    with pytest.raises(ValueError, match=message):
        Bands(edges, list(labels), worse=worse)
