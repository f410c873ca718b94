import io

import numpy as np
import onnxruntime
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from train.models import session_of

from mindgrad import nn


def mlp():
    return nn.SequentialCell(nn.Flatten(), nn.Dense(64, 256), nn.ReLU(), nn.Dropout(p=0.2), nn.Dense(256, 10))


def cnn():
    features = [nn.Conv2d(1, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU(), nn.MaxPool2d(2, 2)]
    return nn.SequentialCell(*features, nn.Flatten(), nn.Dense(512, 10))


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize(("make", "epochs"), [(mlp, 30), (cnn, 10)])
def test_digits_reach_97_percent_and_int8_keeps_it(make, epochs, mixed):
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    x, held_x, y, held_y = train_test_split(
        images, digits.target, test_size=0.25, random_state=0, stratify=digits.target
    )
    rates = np.linspace(0.004, 0, epochs * 43)
    session, _, _ = session_of(make, lambda weights: nn.Adam(weights, rates), mixed_precision=mixed)
    accuracy = session.fit(x, y, epochs=epochs, validation=(held_x, held_y), progress=False)["val_accuracy"][-1]

    session.export(whole := io.BytesIO())
    session.export(small := io.BytesIO(), weights="int8")
    scores = onnxruntime.InferenceSession(small.getvalue()).run(None, {next(iter(session.inputs)): held_x})[0]
    quantised, share = (scores.argmax(1) == held_y).mean(), len(small.getvalue()) / len(whole.getvalue())
    print(f"{make.__name__}, mixed={mixed}: {accuracy:.2%}; int8 {quantised:.2%} at {share:.0%} of the size")
    assert accuracy >= 0.97 and quantised > accuracy - 0.01 and share < 1 / 3
