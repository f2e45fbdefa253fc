"""The effect chains of the experiment `mismatch`."""

import shutil

import numpy as np
from conftest import skip_or_fail

from speechread.media.audio import SAMPLE_RATE, Waveform
from speechread.media.conditions.audio_conditions import apply_effects
from speechread.plan.checked_selection import CheckedSelection
from speechread.plan.recipe import load_recipe


def test_late_delays_the_audio_and_tones_replace_it():
    if not shutil.which("sox"):
        skip_or_fail("sox is not installed")
    conditions = CheckedSelection(load_recipe({"recipe": "grid", "experiments": ["mismatch"]})).build_audio_conditions(
        "mismatch"
    )
    first, second = map(Waveform, np.random.default_rng(0).uniform(-0.5, 0.5, (2, SAMPLE_RATE)).astype(np.float32))
    delay = SAMPLE_RATE // 5
    late = apply_effects(first, conditions["late"].effects).samples
    np.testing.assert_allclose(late, np.append(np.zeros(delay), first.samples), atol=1e-4)
    tones = [apply_effects(waveform, conditions["tones"].effects).samples for waveform in (first, second)]
    assert len(tones[0]) == SAMPLE_RATE and tones[0].std() > 0.01
    np.testing.assert_array_equal(*tones)
