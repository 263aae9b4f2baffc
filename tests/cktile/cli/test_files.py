"""Reading and writing array files."""

import os
import random
import threading

import ml_dtypes
import numpy as np
import pytest

from cktile._cli._files import read_array, replacing, write_array
from cktile_common.base.errors import InputError
from cktile_common.hardware import dtypes as dt

MATRIX = np.arange(12, dtype=np.float16).reshape(3, 4)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("stored", ["<f2", ">f2"])
def test_any_order_of_elements_and_bytes_is_read(order, stored):
    np.save("a.npy", MATRIX.astype(stored, order=order))
    found = read_array("a.npy")
    assert found.dtype == np.float16
    assert (found == MATRIX).all()


def test_an_archive_gives_its_only_array_or_the_named_one():
    np.savez_compressed("one.npz", w=MATRIX)
    np.savez("two.npz", w=MATRIX, x=MATRIX + 1)
    assert (read_array("one.npz") == MATRIX).all()
    assert (read_array("two.npz:x") == MATRIX + 1).all()
    for name in ("two.npz", "two.npz:y"):
        with pytest.raises(InputError, match="it holds w, x"):
            read_array(name)


@pytest.mark.parametrize("dtype", [dt.bf16, *dt.FLOAT8S], ids=str)
@pytest.mark.parametrize("save", [np.save, write_array])
def test_raw_bytes_need_their_type_named(dtype, save):
    narrow = MATRIX.astype(np.float32).astype(dtype.dtype)
    save("a.npy", narrow)
    assert read_array("a.npy", dtype).tobytes() == narrow.tobytes()
    for wrong in (None, dt.fp32):
        with pytest.raises(InputError, match="--dtype"):
            read_array("a.npy", wrong)


def test_a_conversion_rounds_once():
    # Just above a tie of bf16, by less than fp32 can show; then the tie itself.
    np.save("a.npy", np.array([1 + 2.0**-8 + 2.0**-40, 1 + 2.0**-8, -np.inf]))
    assert read_array("a.npy", dt.bf16).tolist() == [1 + 2.0**-7, 1, -np.inf]


@pytest.mark.parametrize(
    ("number", "dtype"),
    [(1e6, dt.fp16), (300.0, dt.fp8_fnuz), (1e300, dt.bf16), (128, dt.int8), (0.5, dt.int8)],
)
def test_a_conversion_that_loses_a_value_is_refused(number, dtype):
    np.save("a.npy", np.array([[0, number]]))
    with pytest.raises(InputError, match=r"element \[0, 1\]"):
        read_array("a.npy", dtype)


@pytest.mark.parametrize("array", [["text"], [1j], [None], np.zeros(1, "i4,i4")], ids=repr)
def test_arrays_of_other_things_are_refused(array):
    np.save("a.npy", np.array(array))
    with pytest.raises(InputError, match="not real numbers"):
        read_array("a.npy", dt.fp32)


def test_a_shape_larger_than_the_file_is_refused_before_any_allocation():
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 10**9)}
    with open("a.npy", "wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="cut short"):
        read_array("a.npy")


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_damage_is_never_more_than_an_input_error(save, tmp_path):
    with open("good", "wb") as file:
        save(file, MATRIX)
    good, rng, refused = (tmp_path / "good").read_bytes(), random.Random(0), 0
    for _ in range(400):
        data = bytearray(good)
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.choice((rng.randrange(256), *b"(),'-9"))
        (tmp_path / "bad").write_bytes(data[: rng.choice((None, None, rng.randrange(len(data))))])
        try:
            read_array("bad", dt.fp16)
        except InputError as error:
            assert "\n" not in str(error)
            refused += 1
    assert refused > 200


def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path):
    (tmp_path / "c.npy").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), replacing("c.npy") as file:
        file.write(b"half of the new")
        raise KeyboardInterrupt
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("c.npy", b"old")]


def test_writing_keeps_the_name_the_link_and_the_mode(tmp_path):
    (tmp_path / "real").touch(0o600)
    os.symlink("real", "link")
    write_array("link", MATRIX)
    assert os.path.islink("link")
    assert os.stat("real").st_mode & 0o777 == 0o600
    assert (np.load("real") == MATRIX).all()


def test_an_npz_output_is_an_archive():
    write_array("c.npz", MATRIX.astype(ml_dtypes.bfloat16), key="c")
    assert (read_array("c.npz:c", dt.bf16).astype(np.float16) == MATRIX).all()


def test_a_pipe_is_written_and_read_in_place():
    os.mkfifo("pipe")
    writer = threading.Thread(target=write_array, args=("pipe", MATRIX), daemon=True)
    writer.start()
    assert (read_array("pipe") == MATRIX).all()
    writer.join()
    assert not os.path.isfile("pipe")
