"""A new release of a library must not fail the tests, but a warning of our own making must."""

import warnings

import pytest


def warn_from(module):
    warnings.warn_explicit("Going away", DeprecationWarning, "file.py", 1, module=module)


@pytest.mark.parametrize("module", ["envhealth.api", "habitat_site.cli", "tests.conftest"])
def test_a_warning_that_our_code_causes_is_an_error(module):
    with pytest.raises(DeprecationWarning):
        warn_from(module)


def test_a_librarys_warning_about_itself_is_not():
    with warnings.catch_warnings(record=True) as caught:
        warn_from("hypothesis.internal.entropy")
    assert len(caught) == 1
