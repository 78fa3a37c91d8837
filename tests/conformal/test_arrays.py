import numpy as np
import pytest

from confex.conformal import calibrate, calibrate_sets
from confex.conformal.arrays import numbers, positive, whole
from confex.errors import ConfexError


def test_a_group_can_be_a_pair_of_labels():
    pairs = list(zip("aab", [1, 2, 1], strict=True))
    assert calibrate([1, 2, 3], 0.5, groups=pairs).quantiles(3, groups=pairs[::-1]).tolist() == [3, 2, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: calibrate_sets([[0, 1]], ["1"], classes=[0, 1]), "'1' in labels where 1 is expected"),
        (lambda: numbers("rows", [[0, 0, 0], [0, 0, np.inf]]), r"row 1 has inf at index \(1, 2\)"),
        (lambda: whole("samples", True, 1), "whole number"),
        (lambda: positive("radius", np.nan), "finite number above 0"),
    ],
)
def test_an_error_names_the_value(call, message):
    with pytest.raises(ConfexError, match=message):
        call()
