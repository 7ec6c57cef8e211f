import numpy as np
import pytest

from oncomri import DCESeries, DWISeries, InputError

SIGNAL = np.ones((3, 2, 4, 5), np.int16)


def test_a_series_keeps_its_dtype_and_normalises_directions():
    dwi = DWISeries(SIGNAL, np.array([0, 400, 800], np.uint16), [[0, 0, 0], [2, 0, 0], [0, 3, 4]])
    assert (dwi.signal.dtype, dwi.bvalues.dtype) == (np.int16, float)
    np.testing.assert_allclose(dwi.directions, [[0, 0, 0], [1, 0, 0], [0, 0.6, 0.8]])


@pytest.mark.parametrize(
    ("acquired", "wanted", "kept"),
    [
        ([0, 1, 20], [0, 20], [0, 20]),
        ([1.25, 995, 1004], [1000], [995, 1004]),
        ([1.25, 500, 929.75], [0, 930], [1.25, 929.75]),
    ],
)
def test_select_matches_nominal_bvalues(acquired, wanted, kept):
    dwi = DWISeries(np.ones((4, 1, 1, 1)), [*acquired, 3000], averages=[1, 2, 3, 4])
    chosen = dwi.select(wanted)
    assert chosen.bvalues.tolist() == kept
    assert chosen.averages.tolist() == [acquired.index(b) + 1 for b in kept]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bvalues": [0, 800]}, "2 b-values for 3 images"),
        ({"bvalues": [0, -4, 800]}, "negative"),
        ({"bvalues": [0, np.nan, 800]}, "finite"),
        ({"bvalues": [0, "x", 800]}, "must be numbers"),
        ({"bvalues": [0, 0.4, 0.8]}, "ms/µm²"),
        ({"bvalues": [0, 4e8, 8e8]}, "s/m²"),
        ({"signal": SIGNAL[0]}, "must have shape"),
        ({"signal": SIGNAL * 1j}, "magnitude"),
        ({"ijk_to_ras": np.diag([1, 0, 1, 1])}, "singular"),
        ({"directions": np.ones((3, 2))}, "directions"),
        ({"averages": [1, 0, 1]}, "positive"),
    ],
)
def test_bad_diffusion_input_names_its_cause(change, message):
    with pytest.raises(InputError, match=message):
        DWISeries(**{"signal": SIGNAL, "bvalues": [0, 400, 800], **change})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"times": [0, 5, 5]}, "must rise"),
        ({"times": [0, 5000, 10000]}, "milliseconds"),
        ({"times": [0, 0.08, 0.16]}, "minutes"),
        ({"tr": 0.004}, "seconds"),
        ({"flip_angle": 0.26}, "radians"),
    ],
)
def test_bad_dynamic_input_names_its_cause(change, message):
    with pytest.raises(InputError, match=message):
        DCESeries(**{"signal": SIGNAL, "times": [0, 5, 10], **change})
