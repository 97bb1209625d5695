import numpy as np
import pytest
from oracle import TEN_X, TEN_Y
from PIL import Image, ImageSequence

import gradfit


def frames(path):
    with Image.open(path) as gif:
        return [np.asarray(frame.convert("RGB"), int) for frame in ImageSequence.Iterator(gif)]


def orange_rows(frame):
    """Where the fitted line is, in the panel at the top left."""
    height, width = frame.shape[:2]
    return np.nonzero(np.abs(frame[: 3 * height // 5, : 2 * width // 5] - [213, 94, 0]).sum(axis=2) < 60)[0]


def test_the_gif_has_a_frame_for_each_step_in_which_the_line_has_moved(command, write):
    table = write("x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(TEN_X, TEN_Y, strict=True)))
    assert command("fit", table, "--learning-rate", 0.1, "--steps", 4, "--animate", "fit.gif")[0] == 0
    lines = [orange_rows(frame) for frame in frames("fit.gif")]
    assert len(lines) == 5
    assert np.ptp(lines[0]) < 8  # it starts level, at zero
    assert (np.diff([line.mean() for line in lines]) < 0).all()  # and rises to the points


def test_a_long_run_on_several_features_is_thinned(tmp_path):
    x = np.random.default_rng(0).normal(size=(30, 3))
    gradfit.fit(x, x @ [1, 2, 3], learning_rate=0.01, steps=500).animate(path := tmp_path / "fit.gif")
    with Image.open(path) as gif:
        assert 40 <= gif.n_frames <= 60
    assert path.stat().st_size < 1_500_000


def test_a_diverged_run_can_be_animated_and_a_model_without_rows_cannot(tmp_path):
    with pytest.raises(gradfit.ConvergenceError) as caught:
        gradfit.fit(TEN_X, TEN_Y, learning_rate=0.6)
    caught.value.result.animate(tmp_path / "fit.gif")
    assert len(frames(tmp_path / "fit.gif")) == 4
    with pytest.raises(gradfit.InputError, match="keeps none"):
        gradfit.fit(TEN_X, TEN_Y).update([1, 2], [1, 1]).animate(tmp_path / "fit.gif")
