"""Saving and loading."""

import functools
import io
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cla
from cla.io.archives import Archive, read_archive, write_archive
from tests.support.networks import draw_params, draw_rows

DECODERS = [
    *({"decoder": name} for name in ("classifier", "vote", "regression", "local")),
    {"decoder": "regression", "linear_part": True, "drift_rate": 0.1},
    {"temporal_memory": False},
]


def save_to_bytes(model):
    model.save(file := io.BytesIO())
    return file.getvalue()


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 10_000), st.integers(0, 200))
def test_a_model_saved_at_any_step_continues_identically(seed, step):
    rows = draw_rows(seed)
    shares = {"change": 1, "time_of_week": 1, "shift": 1}
    params = draw_params(seed, shares=shares, **DECODERS[seed % len(DECODERS)])
    model = cla.Predictor(params, seed=seed, calibration=cla.Calibration.fit(rows[:100]))
    model.trace(rows[:step])
    loaded = cla.Predictor.load(io.BytesIO(save_to_bytes(model)))
    assert (loaded.params, loaded.seed, loaded.calibration) == (params, seed, model.calibration)
    np.testing.assert_equal(loaded.anomaly_score, model.anomaly_score)
    np.testing.assert_equal(loaded.trace(rows[step:]), model.trace(rows[step:]))


def test_a_failed_save_keeps_the_earlier_file(tmp_path, monkeypatch):
    def fill_disk(file, array, **options):
        file.write(b"PK")
        raise OSError("No space left on device")

    model, path = cla.Predictor(), tmp_path / "model.npz"
    model.save(path)
    before = path.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", fill_disk)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def replace_members(content, **replacements):
    np.savez(file := io.BytesIO(), **dict(np.load(io.BytesIO(content))) | replacements)
    return file.getvalue()


def flip_bit(content):
    """Flips a bit in the middle of the largest array. Some of a zip's own fields are unused."""
    member = max(zipfile.ZipFile(io.BytesIO(content)).infolist(), key=lambda m: m.compress_size)
    middle = member.header_offset + member.compress_size // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: b"time,value\n",
        lambda content: content[:-100],
        flip_bit,
        lambda content: replace_members(content, lines=np.array([{"pickled": 1}])),
        lambda content: replace_members(content, step=np.array(1)),
    ],
    ids=["empty", "text", "cut off", "one bit", "pickle", "edited"],
)
def test_a_corrupt_file_is_rejected(damage):
    model = cla.Predictor()
    model.run([0.1, 0.2])
    with pytest.raises(ValueError, match="is not a saved CLA, or is damaged"):
        cla.Predictor.load(io.BytesIO(damage(save_to_bytes(model))))


def test_a_newer_format_is_rejected():
    header = np.frombuffer(b'{"format": 99}', np.uint8)
    with pytest.raises(ValueError, match=r"has format 99 .* upgrade"):
        cla.Predictor.load(
            io.BytesIO(replace_members(save_to_bytes(cla.Predictor()), header=header))
        )


def read_saved_archive(model):
    with read_archive(io.BytesIO(save_to_bytes(model)), "saved CLA") as archive:
        return archive


def forge_archive(archive, name, array):
    """Returns a file with one array replaced and a valid digest, so only validation can fail."""
    header = {"settings": archive.header["settings"]}
    write_archive(file := io.BytesIO(), "saved CLA", header, archive.arrays | {name: array})
    return io.BytesIO(file.getvalue())


def train_model(**params):
    model = cla.Predictor(draw_params(3, alpha=0.25, second_layer_start=0, **params))
    model.run(draw_rows(3).values)
    return model


@functools.cache
def read_trained_archive(params):
    return read_saved_archive(train_model(**dict(params)))


def test_a_file_holds_only_the_parts_in_use():
    def list_prefixes(**params):
        return {name.partition(".")[0] for name in read_saved_archive(train_model(**params)).arrays}

    assert list_prefixes(decoder="vote", n_layers=2) == {"step", "encoder", "layer_1", "layer_2"}
    assert list_prefixes(decoder="classifier", temporal_memory=False) == {
        *("step", "encoder", "layer_1", "readout", "classifier")
    }


@pytest.mark.parametrize("params", DECODERS, ids=str)
def test_every_array_is_checked(params, monkeypatch):
    """Arrays are passed in memory, since writing and reading the file would take longest."""
    archive = read_saved_archive(train_model(boost_strength=3, **params))
    first_arrays = read_saved_archive(train_model(boost_strength=3, **DECODERS[0])).arrays
    for name, array in archive.arrays.items():
        if params != DECODERS[0] and np.array_equal(array, first_arrays.get(name)):
            continue  # The first decoder's case damages this very array.
        invalid_arrays = [np.append(array, 0), array.astype(str)]
        if array.dtype.kind != "f":
            invalid_arrays += [array.astype(int) - 2**60, array.astype(int) + 2**60, array + 0.5]
        for replacement in invalid_arrays if array.size else []:
            damaged = Archive(archive.header, archive.arrays | {name: replacement})
            monkeypatch.setattr("cla.io.archives._read_members", lambda *_, result=damaged: result)
            with pytest.raises(ValueError, match=f"is damaged: .*{name.partition('.')[0]}"):
                cla.Predictor.load(io.BytesIO())


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(DECODERS), st.randoms(use_true_random=False))
def test_a_forged_model_is_rejected_or_stays_in_bounds(params, rng):
    """The test of a generic CPU runs this again with bounds checks."""
    archive = read_trained_archive(tuple(params.items()))
    name = rng.choice([name for name, array in archive.arrays.items() if array.size])
    is_float = archive.arrays[name].dtype.kind == "f"
    array = archive.arrays[name].astype(float if is_float else int)
    values = [np.nan, np.inf, -1e300] if is_float else [0, array.max(), array.max() + 1, 10**4]
    array.flat[rng.randrange(array.size)] = rng.choice(values)
    try:
        model = cla.Predictor.load(forge_archive(archive, name, array))
    except ValueError as error:
        assert "is damaged" in str(error)
    else:
        assert len(model.run(draw_rows(4).values)) == 200


@pytest.mark.parametrize("closed", [[(5, 2)], [(0, 7)], [(3, 9)], [(-2, 1)], [(1, 4), (2, 5)]])
def test_a_season_that_would_index_outside_its_slots_is_rejected(closed):
    with pytest.raises(ValueError, match="must ascend within the 7 slots"):
        cla.Calibration(low=0, high=1, seasons=[{"n_slots": 7, "closed": closed}])
