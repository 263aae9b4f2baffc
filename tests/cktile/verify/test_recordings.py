import copy
import hashlib
import json
import os
import random
import runpy
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

import cktile as ck
from cktile._cli import main
from cktile._verify.recording import container
from tests.cktile.verify.faulty import Backwards, Faulty
from tests.cktile.verify.test_crosscheck import accumulate, far_call, fill, mix, mix_call, values
from tests.support.paths import ROOT

TESTS = ROOT / "tests"
FIXTURE = Path(__file__).with_name("version1.ckrun")


@ck.kernel(block_size=64)
def every_field(x: ck.Tensor, alias: ck.Tensor, far: ck.Tensor, scale: ck.fp16, shift: ck.int64):
    t, b = ck.get_thread_id(), ck.get_block_id()
    lds = ck.shared(ck.fp32, 64, "staged")
    lds[t] = x[b, t] * ck.fp32(scale)
    if t < 40:
        ck.probe("some", lds[t])
    ck.probe("odd", t % 2 == 1)
    print(f"block {b:3d}")
    alias[t, b] = lds[63 - t]
    far[b * 100_000 + t] = ck.bf16(ck.int64(t) + shift)


def fixture_call():
    """`version1.ckrun` is this call, recorded on the emulator."""
    memory = np.arange(256, dtype=np.float32).reshape(2, 128)
    far = ck.sparse_buffer(1 << 20, ck.bf16)
    return every_field.bind(memory[:, ::-2], memory[:, ::2].T, far, 0.5, -3, grid=2)


def test_the_fixture_of_version_1_reads_as_it_was_written():
    recording, t = ck.load_recording(FIXTURE), np.arange(64)
    x, alias, far = (recording.inputs[name] for name in ("x", "alias", "far"))
    assert (x.strides, alias.strides) == ((512, -8), (8, 512)) and not far.any()
    assert x.ctypes.data - alias.ctypes.data == 508
    assert (recording.inputs["scale"], recording.inputs["shift"]) == (0.5, -3)
    assert recording.outputs["alias"][:, 1].tolist() == ((129 + 2 * t) / 2).tolist()
    assert recording.outputs["far"][100_000:100_064].tolist() == (t - 3).tolist()
    assert recording.probes["some"][0, 0].tolist() == [*((127 - 2 * t[:40]) / 2), *[None] * 24]
    assert recording.target == "gfx942" and not recording.identity.is_amd_gpu
    ck.crosscheck(fixture_call(), ck.Emulator(), recording).assert_equal()


@pytest.mark.parametrize("path", sorted(TESTS.rglob("*.ckrun")), ids=lambda path: path.name)
def test_every_committed_recording_replays(path, capsys):
    assert main(["replay", str(path)]) == 0
    assert ck.load_recording(path).device in capsys.readouterr().out
    assert not any(os.path.isabs(name) for name in read(path)[0]["sources"])


def read(path):
    with open(path, "rb") as file:
        return container.unpack(file)


def write(path, header, payload):
    path.write_bytes(b"".join(container.pack(header, [payload])))
    return str(path)


def test_replays_in_another_process_without_the_source(tmp_path):
    source = tmp_path / "secret" / "racy.py"
    source.parent.mkdir()
    source.write_text(
        "import cktile as ck\n@ck.kernel(block_size=128)\ndef racy(out: ck.Tensor):\n"
        "    out[0] = ck.get_thread_id()  # every wave\n"
    )
    call = runpy.run_path(str(source))["racy"].bind(np.zeros(1, np.int32))
    call.record(ck.Emulator(checks=False)).save(tmp_path / "racy.ckrun")
    mix_call().record("emulator:gfx90a").save(tmp_path / "mix.ckrun")
    source.unlink()
    assert "secret" not in json.dumps(read(tmp_path / "racy.ckrun")[0])
    script = "from cktile._cli import main\n"
    script += "for n in 'mix', 'racy': print(main(['replay', n + '.ckrun']))"
    environment = os.environ | {"PYTHONPATH": str(TESTS.parent)}
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.stdout.count("\n0\n") == 1 and done.stdout.endswith("\n1\n")
    assert "EQUAL emulator:gfx90a" in done.stdout and "# every wave" in done.stderr


def test_a_mismatch_with_a_recording_says_what_it_cannot_do(tmp_path, capsys):
    path = tmp_path / "wrong.ckrun"
    mix_call().record(Faulty(op="mul", text="scaled =", thread=3, block=1, step=64)).save(path)
    result = ck.crosscheck(mix_call(), ck.Emulator(), ck.load_recording(path))
    assert result.differences[0].first == (1, 125) and "cannot be rerun" in str(result)
    assert main(["replay", str(path), "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["equal"] is False
    assert main(["replay", str(path), "--on", "emulator:gfx90a"]) == 2


@pytest.mark.parametrize(
    ("target", "name", "size", "correction"),
    [
        ("gfx942", "v_mfma_f32_16x16x16_bf16", 2.0**-100, "mfma-underflow"),
        ("gfx950", "v_mfma_f32_16x16x32_fp8_fp8", 1.0, "gfx950-fp8-mfma"),
        ("gfx942", "v_mfma_f32_16x16x16_f16", 1.0, None),
    ],
)
def test_replay_names_a_correction_that_a_recording_predates(
    tmp_path, capsys, target, name, size, correction
):
    @ck.kernel(block_size=64)
    def one(out: ck.Tensor):
        out[ck.get_lane_id()] = ck.mfma(name, size, -size, 0.0)[0]

    recording, path = one.bind(np.ones(64, "f4")).record(f"emulator:{target}"), tmp_path / "x.ckrun"
    recording.outputs["out"][:] *= -1  # For the underflow, that is what the first release gave.
    recording.save(path)
    header, payload = read(path)

    def cause(header):
        assert main(["replay", write(path, header, payload)]) == 1
        return capsys.readouterr().out.partition("predates the correction ")[2]

    assert not cause(header)
    del header["corrections"]  # The first release wrote none.
    assert not cause(header | {"device": header["device"] | {"is_amd_gpu": True}})
    found = cause(header)
    assert found.startswith(f"{correction}, which changes {name}") if correction else not found
    ck.load_recording(path).save(path)
    assert read(path)[0]["corrections"] == []


def test_a_recording_of_other_inputs_is_refused_and_old_outputs_do_not_matter():
    recording, x = mix_call().record(), values(3, 128)
    assert ck.crosscheck(mix.bind(x, x * 7, grid=3), recording, "emulator").exact
    with pytest.raises(ck.Error, match="the values of x differ"):
        ck.crosscheck(mix.bind(x + 1, x * 7, grid=3), recording, "emulator")


@pytest.mark.parametrize(
    ("call", "on", "status"),
    [
        (far_call, None, 0),
        (lambda: fill.bind(np.zeros(64, np.float32), 0, bits=(0, 0)), None, 1),
        (lambda: accumulate.bind(values(4, 64), values(64), grid=4), Backwards(), 0),
        (lambda: ck.ops.gemm.bind(*[values(3, 3, dtype=ck.fp8_fnuz.dtype)] * 2), None, 0),
        (lambda: ck.ops.gemm.bind(values(3, 0), values(0, 3)), None, 0),
    ],
)
def test_round_trips(call, on, status, tmp_path):
    call().record(on).save(path := tmp_path / "run.ckrun")
    assert main(["replay", str(path)]) == status and path.stat().st_size < 100_000


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    (path := tmp_path / "run.ckrun").write_bytes(b"old")

    def full(_):
        raise OSError(28, "No space left on device")

    recording = mix_call().record()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ck.Error, match="No space"):
        recording.save(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_truncated_and_altered_files_are_refused(tmp_path):
    data, path = FIXTURE.read_bytes(), tmp_path / "bad.ckrun"
    places = [*range(48), *random.Random(0).sample(range(len(data)), 60), len(data) - 1]
    damaged = [data[:at] for at in places] + [data + b"\0"]
    damaged += [data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :] for at in places]
    for each in damaged:
        path.write_bytes(each)
        assert main(["replay", str(path)]) == 2
    assert main(["replay", str(tmp_path)]) == main(["replay", str(tmp_path / "none")]) == 2


def sealed(text, claimed=None, payload_bytes=0, version=1):
    stored, empty = zlib.compress(text), zlib.compress(b"")
    sizes = len(stored), claimed or len(text), len(empty), payload_bytes
    body = container.PREFIX.pack(container.MAGIC, version, *sizes) + stored + empty
    return body + hashlib.sha256(body).digest()


@pytest.mark.parametrize(
    ("data", "says"),
    [
        (sealed(b"{}", payload_bytes=1 << 40), "at most 2048 MiB"),
        (sealed(b"{}", claimed=1 << 30), "at most 64 MiB"),
        (sealed(b" " * (1 << 20), claimed=10), "stated size"),
        (sealed(b"[" * 100_000), "nests more than"),
        (sealed(b"{}", version=2), "newer cktile"),
    ],
    ids=range(5),
)
def test_oversized_files_are_refused(data, says, tmp_path, capsys):
    (path := tmp_path / "big.ckrun").write_bytes(data)
    assert main(["replay", str(path)]) == 2 and says in capsys.readouterr().err


@pytest.mark.parametrize(
    ("section", "key", "value"),
    [("memories", "bytes", 1 << 50), ("arguments", "offset", 0), ("arguments", "shape", [9, 64])],
)
def test_arrays_cannot_leave_their_memory(section, key, value, tmp_path):
    header, payload = read(FIXTURE)
    header[section][0][key] = value
    assert main(["replay", write(tmp_path / "bad.ckrun", header, payload)]) == 2


def test_fuzzed_headers_with_a_right_checksum_show_no_traceback(tmp_path):
    original, payload = read(FIXTURE)
    junk = None, -1, 0, 1, 2, 7, 1 << 31, 1 << 70, 0.5, "", "x", "fp64", [], [0], [[]], {}, True
    statuses, choose = set(), random.Random(0)
    for _ in range(int(os.environ.get("CKTILE_FUZZ_ROUNDS", 300))):
        node = header = copy.deepcopy(original)
        key = choose.choice([*header, *["ir"] * 6])
        while isinstance(node[key], dict | list) and node[key] and choose.random() < 0.93:
            node = node[key]
            key = choose.choice(list(node) if isinstance(node, dict) else range(len(node)))
        node[key] = choose.choice(junk)
        statuses.add(main(["replay", write(tmp_path / "fuzzed.ckrun", header, payload)]))
    assert statuses == {0, 1, 2}
