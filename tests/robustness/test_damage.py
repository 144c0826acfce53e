from collections import Counter

import pytest

import madd
from tests.robustness.formats import FORMATS


@pytest.mark.parametrize("name", FORMATS)
def test_the_undamaged_files_are_usable(name, tmp_path):
    path, originals = tmp_path / f"file{FORMATS[name].suffix}", FORMATS[name].originals(tmp_path)
    assert len(originals) > 1
    for text in originals:
        path.write_text(text, encoding="utf-8")
        FORMATS[name].use(path)


@pytest.mark.parametrize("name", FORMATS)
def test_a_damaged_file_is_usable_or_refused_with_a_reason(name, tmp_path):
    outcomes = Counter()
    for path in FORMATS[name].mutants(tmp_path, range(150)):
        try:
            FORMATS[name].use(path)
            outcomes["used"] += 1
        except madd.InputError as error:
            assert error.reason
            outcomes["refused"] += 1
    assert min(outcomes["used"], outcomes["refused"]) >= 5
