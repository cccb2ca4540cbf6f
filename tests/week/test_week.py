"""The recorded week. After a change of wording, run with `--snapshot-update` and read the diff."""

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode


class TextFile(SingleFileSnapshotExtension):
    _write_mode = WriteMode.TEXT
    file_extension = "txt"


@pytest.mark.parametrize("language", ["en", "zh-hans"])
def test_every_word(sqlite, redis, week, settings, snapshot, language):
    settings.LANGUAGE_CODE, week.redis = language, redis
    assert week.play().transcript == snapshot(extension_class=TextFile)
