"""Layers, losses, optimisers, schedules and `ops` give what MindSpore 2.10 gave for the same programs."""

import json

import numpy as np
import pytest
from nn.mindspore_programs import PROGRAMS, RESULTS, SPREADS, plain

import mindgrad as mg

RECORDED = json.loads(RESULTS.read_text())


def assert_alike(found, wanted):
    assert type(found) is type(wanted)
    if isinstance(wanted, list):
        for pair in zip(found, wanted, strict=True):
            assert_alike(*pair)
    elif isinstance(wanted, dict):
        assert (found["dtype"], found["shape"]) == (wanted["dtype"], wanted["shape"])
        np.testing.assert_allclose(found["values"], wanted["values"], rtol=1e-4, atol=2e-5)
    else:
        assert found == (pytest.approx(wanted, rel=1e-9) if isinstance(wanted, float) else wanted)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    assert_alike(plain(PROGRAMS[name](mg)), RECORDED[name])


@pytest.mark.parametrize("name", SPREADS)
def test_initial_values(name):
    mg.manual_seed(0)
    for found, (mean, deviation, reach) in zip(SPREADS[name](mg), RECORDED[name], strict=True):
        assert found[0] == pytest.approx(mean, abs=0.2 * deviation + 1e-7)
        assert found[1:] == pytest.approx([deviation, reach], rel=0.07)
