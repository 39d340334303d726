"""Each kernel against a NumPy oracle, on seeded random shapes. The sanitizer build runs this file."""

import platform
import sys
import threading
import time
from collections import Counter

import cv2
import numpy as np
import pytest

from gaex import _kernels, abstract_state, bass_features, pixel_features
from gaex.bonuses.counts import Planes
from gaex.bonuses.parts.network import Network, gaussian, layers_in
from gaex.bonuses.parts.scaling import Standardizer
from gaex.bonuses.parts.trained import squared_norms
from gaex.features.images import from_pixels, resize, to_pixels

pytestmark = pytest.mark.usefixtures("every_vector_width")


def area_average(image, side):
    """Cuts each pixel into `side` equal parts, so that every output covers whole parts."""
    for _ in range(2):
        image = np.repeat(image, side, axis=0).reshape(side, len(image), -1).mean(axis=1).T
    return image


def algorithm_1(stack, rescale=area_average):
    frames = stack.astype(float)
    dynamics = np.zeros(frames.shape[1:])
    for i in range(1, len(frames)):
        dynamics = 0.8 * dynamics + (frames[i] - frames[i - 1])
    small = rescale(dynamics, 42)
    return np.concatenate((rescale(frames[0], 8).ravel(), small.mean(axis=1), small.mean(axis=0))) / 10


def opencv_area(image, side):
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)


def pixels(rng, *shape):
    return rng.integers(256, size=shape, dtype=np.uint8)


def test_abstraction_is_algorithm_1_with_opencv(rng):
    stacks = pixels(rng, 2, 3, 4, 84, 84)
    features = abstract_state(stacks)
    assert (features.shape, features.dtype) == ((2, 3, 148), np.float32)
    for index in np.ndindex(2, 3):
        np.testing.assert_allclose(features[index], algorithm_1(stacks[index], opencv_area), atol=2e-5)


def test_abstraction_of_any_size_and_depth(rng):
    shapes = [(1, 1, 1), (2, 257, 16), (2, 258, 17), *rng.integers((1, 1, 1), (7, 120, 120), (25, 3))]
    for shape in shapes:
        for stack in (
            pixels(rng, *shape),
            np.full(shape, 255, np.uint8) * (np.arange(shape[0]) % 2 > 0)[:, None, None],
        ):
            np.testing.assert_allclose(abstract_state(stack), algorithm_1(stack), atol=1e-4)


def test_abstraction_of_strided_and_empty_arrays(rng):
    view = pixels(rng, 6, 90, 100, 8).transpose(0, 3, 1, 2)[::2, ::-2, 3:, ::3]
    np.testing.assert_array_equal(abstract_state(view), abstract_state(view.copy()))
    assert abstract_state(view[:0]).shape == (0, 148)


def test_a_pixel_that_goes_dark_is_negative_motion():
    stack = np.zeros((4, 84, 84), np.uint8)
    stack[:3, 10, 20] = 255
    motion = abstract_state(stack)[64:]
    assert np.flatnonzero(motion).tolist() == [5, 42 + 10]
    np.testing.assert_allclose(motion[[5, 52]], -255 / (2 * 84) / 10, rtol=1e-6)


def test_abstraction_releases_the_gil():
    stacks, ticks, stop = np.zeros((6000, 4, 84, 84), np.uint8), [], threading.Event()

    def tick():
        while not stop.wait(1e-4):
            ticks.append(1)

    thread = threading.Thread(target=tick)
    thread.start()
    # With a switch interval this long, the other thread runs only when this one lets go.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(60)
    try:
        time.sleep(0.02)
        before = len(ticks)
        for _ in range(10):
            abstract_state(stacks)
        during = len(ticks) - before
    finally:
        sys.setswitchinterval(interval)
        stop.set()
        thread.join()
    assert during > 0


@pytest.mark.parametrize(
    ("images", "error", "words"),
    [
        (np.zeros((4, 84, 84), np.float32), TypeError, "uint8"),
        (np.zeros((84, 84), np.uint8), ValueError, "depth, height, width"),
        (np.zeros((0, 84, 84), np.uint8), ValueError, "shape"),
        (np.zeros((1, 1, 70_000), np.uint8), ValueError, "at most"),
    ],
)
def test_abstraction_refuses(images, error, words):
    with pytest.raises(error, match=words):
        abstract_state(images)


def test_resize(rng):
    for frame in pixels(rng, 5, 210, 160):
        gaps = np.abs(resize(frame, 84).astype(int) - opencv_area(frame, 84))
        # On arm64 OpenCV rounds a few near-ties the other way.
        assert gaps.max() <= 1 and gaps.sum() <= (0 if platform.machine() == "x86_64" else 14)
    for height, width, side in rng.integers(1, 70, (20, 3)):
        frame = np.repeat(pixels(rng, height, width), 2, axis=0)
        assert np.abs(resize(frame, side) - area_average(frame.astype(float), side)).max() < 0.501


def test_pixel_features_are_the_newest_frame():
    stack = np.zeros((4, 84, 84), np.uint8)
    stack[-1, :42] = 255
    np.testing.assert_allclose(pixel_features(stack), np.repeat([1, -1], 52 * 26), atol=1e-6)


def test_grey(rng):
    screens = pixels(rng, 3, 17, 23, 3)
    assert np.abs(_kernels.grey(screens) - screens @ (0.2989, 0.587, 0.114)).max() <= 0.5 + 1e-9


def test_bass(rng):
    for height, width, cell, bins in [(210, 160, 20, 20), *rng.integers(1, 50, (15, 4))]:
        screen = pixels(rng, height, width, 3)
        screen[:cell, :cell] = 255
        cells = [screen[y : y + cell, x : x + cell] for y in range(0, height, cell) for x in range(0, width, cell)]
        expected = [bins * part.sum(axis=(0, 1), dtype=int) // (255 * part[..., 0].size) for part in cells]
        np.testing.assert_array_equal(bass_features(screen, cell, bins), np.minimum(expected, bins - 1).ravel())
    with pytest.raises(ValueError, match="from 1 to 256"):
        bass_features(screen, cell=0)


def test_simhash_codes(rng):
    for count, width, bits in [(70, 148, 256), (3, 5, 1000), *rng.integers(1, 100, (15, 3))]:
        planes, rows = Planes(int(width), int(bits), 1.0, rng), gaussian(rng, count, width)
        sides = rows.astype(float) @ planes.normals + planes.offsets
        codes = planes.sides(rows)
        clear = np.abs(sides) > 1e-4
        np.testing.assert_array_equal(np.unpackbits(codes, axis=1, bitorder="little")[clear], sides[clear] > 0)
        assert clear[:, :bits].mean() > 0.99
        np.testing.assert_array_equal(codes, np.concatenate([planes.sides(row[None]) for row in rows]))


def test_every_bit_of_a_code_changes_its_key():
    codes = np.packbits(np.vstack((np.eye(1000, dtype=bool), np.zeros(1000, bool))), axis=1)
    assert len(set(_kernels.fingerprint(codes).tolist())) == 1001


def test_keys_are_those_of_saved_counts():
    keys = _kernels.fingerprint(np.arange(22, dtype=np.uint8).reshape(2, 11))
    assert keys.tolist() == [10468935691103144197, 2073515306218634484]


def test_exact_counts(rng):
    keys = rng.integers(3000, size=20_000).astype(np.uint64) << np.uint64(40)
    counter, truth = _kernels.Counter(10_000), Counter(keys.tolist())
    for part in np.array_split(keys, 7):
        counter.add(part)
    asked = np.append(keys, np.uint64(1))
    for table in (counter, _kernels.Counter.restore(10_000, *counter.dump())):
        assert table.get(asked).tolist() == [truth[key] for key in asked.tolist()]


def test_count_min_sketch(rng):
    keys = np.repeat(rng.integers(2**63, size=300_000, dtype=np.uint64), rng.integers(1, 4, 300_000))
    counter = _kernels.Counter(0)
    counter.add(keys)
    buckets = [(keys % prime).astype(int) for prime in (999931, 999953, 999959, 999961, 999979, 999983)]
    np.testing.assert_array_equal(counter.get(keys), np.min([np.bincount(b)[b] for b in buckets], axis=0))


def test_counts_stay_bounded_and_never_fall_short(rng):
    counter, sizes = _kernels.Counter(100), []
    first = np.arange(100, dtype=np.uint64)
    for _ in range(4):
        later = rng.integers(2**63, size=50_000, dtype=np.uint64)
        counter.add(np.concatenate((first, later)))
        sizes.append(counter.nbytes)
    assert len(set(sizes)) == 1
    assert (counter.get(first) == 4).all() and (counter.get(later) >= 1).all()


def reference_outputs(network, parameters, inputs):
    for depth, (weights, biases) in enumerate(layers_in(parameters, network.sizes)):
        inputs = (np.where(inputs > 0, inputs, network.slope * inputs) if depth else inputs) @ weights + biases
    return inputs


def test_perceptron_and_its_gradients(rng):
    for _ in range(12):
        sizes, rows = rng.integers(1, 170, rng.integers(2, 6)).tolist(), rng.integers(1, 75)
        network = Network(sizes, 0.2, rng)
        inputs, weights = gaussian(rng, rows, sizes[0]), gaussian(rng, rows, sizes[-1])
        parameters = network.parameters.astype(float)
        outputs, tape = network.forward(inputs)
        np.testing.assert_allclose(outputs, reference_outputs(network, parameters, inputs), atol=1e-5)
        np.testing.assert_array_equal(network(inputs), outputs)

        for by_inputs, point in ((False, parameters), (True, inputs)):
            gradient = network._kernel.backward(network.parameters, inputs, tape, weights, True, True)[by_inputs]
            nudge = 1e-9 * rng.standard_normal(point.shape)
            moved = (parameters, inputs + nudge) if by_inputs else (parameters + nudge, inputs)
            change = reference_outputs(network, *moved) - reference_outputs(network, parameters, inputs)
            assert (gradient * nudge).sum() / 1e-9 == pytest.approx((change * weights).sum() / 1e-9, abs=2e-3, rel=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_fused_score_equals_its_three_steps(rng, dtype):
    for rows, width in ((0, 3), (1, 4), (33, 17), (70, 148)):
        network, standardize = Network((width, 128, 32), 0.2, rng), Standardizer(width, 2.0)
        standardize.update(5 + 3 * gaussian(rng, 50, width))
        codes = (5 + 6 * gaussian(rng, rows, width + 1)).astype(dtype)
        expected = squared_norms(network(standardize(codes)))
        np.testing.assert_allclose(network.squared_outputs(codes, standardize), expected, rtol=1e-6)


def test_features_go_back_to_the_nearest_pixels(rng):
    features = rng.uniform(-1.5, 1.5, (9, 131)).astype(np.float32)[:, 1:]
    np.testing.assert_array_equal(to_pixels(features), np.rint((features.clip(-1, 1) + 1) * 127.5))
    np.testing.assert_array_equal(to_pixels(from_pixels(np.arange(256, dtype=np.uint8))), np.arange(256))


def test_adam(rng):
    values, mean, square = gaussian(rng, 1, 37)[0], np.zeros(37, np.float32), np.zeros(37, np.float32)
    expected, m, v = values.astype(float), 0, 0
    for step in range(1, 20):
        gradient = gaussian(rng, 1, 37)[0]
        _kernels.adam(values, gradient, mean, square, step, 0.01, 0.5, 0.999, 1e-8)
        m, v = 0.5 * m + 0.5 * gradient, 0.999 * v + 0.001 * gradient**2
        expected -= 0.01 * m / (1 - 0.5**step) / (np.sqrt(v / (1 - 0.999**step)) + 1e-8)
    np.testing.assert_allclose(values, expected, atol=1e-5)


def test_centered_rmsprop(rng):
    values, mean, square = gaussian(rng, 1, 37)[0], np.zeros(37, np.float32), np.zeros(37, np.float32)
    expected, m, v = values.astype(float), 0, 0
    for _ in range(20):
        gradient = gaussian(rng, 1, 37)[0]
        _kernels.centered_rmsprop(values, gradient, mean, square, 0.01, 0.95, 3e-3)
        m, v = 0.95 * m + 0.05 * gradient, 0.95 * v + 0.05 * gradient**2
        expected -= 0.01 * gradient / (np.sqrt(v - m * m) + 3e-3)
    np.testing.assert_allclose(values, expected, atol=1e-5)


def test_running_statistics_equal_those_of_all_rows(rng):
    rows = gaussian(rng, 500, 7) * np.arange(1, 8, dtype=np.float32) + 1e5
    standardize = Standardizer(7, 2.0)
    for part in np.split(rows, [1, 4, 130, 131]):
        standardize.update(part)
    exact = rows.astype(float)
    np.testing.assert_allclose(standardize.variance, exact.var(axis=0), rtol=1e-9)
    np.testing.assert_allclose(standardize(rows), ((exact - exact.mean(0)) / exact.std(0)).clip(-2, 2), atol=0.01)


def test_noise_is_standard_normal(rng):
    noise = gaussian(rng, 999, 301)
    np.testing.assert_allclose([noise.mean(), noise.var(), (noise**4).mean() / 3], [0, 1, 1], atol=0.02)


def test_kernels_refuse_arrays_that_do_not_fit():
    floats, net = np.zeros((2, 3), np.float32), _kernels.Perceptron([3, 2], 0.1)
    parameters = np.zeros(net.parameter_count, np.float32)
    for call in (
        lambda: net.predict(parameters[1:], floats),
        lambda: net.predict(parameters, floats.T),
        lambda: net.backward(parameters, floats, floats, floats, True, False),
        lambda: _kernels.simhash(floats, floats, floats),
        lambda: _kernels.standardize(floats, floats, floats, 1),
        lambda: _kernels.adam(floats, floats[0], floats, floats, 1, 1, 0, 0, 1),
        lambda: _kernels.Counter.restore(1, np.zeros((1, 2), np.uint64), np.zeros(5, np.uint32)),
        lambda: _kernels.Resize(4, 4, 0, 1),
    ):
        with pytest.raises(ValueError):
            call()


@pytest.mark.parametrize("width", [1, 17])
def test_nearest_neighbours_are_exact_in_a_ring(rng, width, every_vector_width):
    rings, envs = np.zeros((2, _kernels.ring_size(width, 37)), np.float32), np.ones(90, int)
    points, queries = rng.standard_normal((2, 90, width), np.float32)
    for count in (5, 90):
        _kernels.remember(rings, envs[:count], points[:count], 37)
        squares = np.square(queries[:, None] - points[:count][-37:]).sum(axis=2)
        np.testing.assert_allclose(_kernels.nearest(rings, envs, queries, 37, 4), np.sort(squares)[:, :4], rtol=1e-5)
    assert np.isinf(_kernels.nearest(rings, envs * 0, queries, 37, 1)).all()


def test_ellipses_match_an_explicit_inverse(rng, every_vector_width):
    points, inverses = rng.standard_normal((50, 19), np.float32), np.tile(np.eye(19), (2, 1, 1))
    expected = [
        point @ np.linalg.solve(np.eye(19) + points[:n].T @ points[:n], point) for n, point in enumerate(points)
    ]
    np.testing.assert_allclose(_kernels.widen_ellipses(inverses, np.ones(50, int), points), expected, rtol=1e-4)
    assert (inverses[0] == np.eye(19)).all()
