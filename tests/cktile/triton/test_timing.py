"""Autotuning and benchmarks."""

import pytest

import cktile as ck

torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")
tl = triton.language


@triton.jit
def accumulate(total, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK >= 256)
    at = tl.arange(0, BLOCK)
    tl.atomic_add(total + at, 1, mask=(at < 256) | (BLOCK == 1024))  # Wrong for 1024 alone.


def tuned(*blocks, **options):
    configs = [triton.Config({"BLOCK": block}) for block in blocks]
    return triton.autotune(configs, key=[], **options)(accumulate)


def test_the_first_configuration_that_fits_runs_once(clean):
    kernel, total = tuned(64, 512, 1024), torch.zeros(256, dtype=torch.int32, device="cuda")
    kernel[(1,)](total)
    assert kernel.best_config.kwargs == {"BLOCK": 512}
    assert clean.launches == 1 and total.tolist() == [1] * 256


def test_every_configuration_is_checked_on_request():
    kernel = tuned(64, 512, 1024)
    with ck.triton.install(autotune="all", on_error="collect") as gpu:
        total = torch.zeros(256, dtype=torch.int32, device="cuda")
        kernel[(1,)](total)
    (finding,) = gpu.findings
    assert finding.kind == "out-of-bounds" and "BLOCK: 1024" in finding.message
    assert total.tolist() == [1] * 256, "a trial leaves no trace"


def test_a_choice_is_not_kept_for_a_real_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel = tuned(256, 512, cache_results=True)
    with ck.triton.install():
        kernel[(1,)](torch.zeros(256, dtype=torch.int32, device="cuda"))
        assert kernel.cache
    assert not kernel.cache
    assert list(tmp_path.rglob("*.hsaco")) and not list(tmp_path.rglob("*.autotune.json"))


def test_do_bench_calls_once_and_says_so(capsys):
    calls = []
    with ck.triton.install():
        assert triton.testing.do_bench(lambda: calls.append(1), rep=10_000) == 1
        assert triton.testing.do_bench(list, quantiles=[0.5, 0.2, 0.8]) == [1, 1, 1]
        assert triton.testing.do_bench_cudagraph(list, return_mode="all") == [1]
    assert calls == [1]
    assert capsys.readouterr().err.count("do_bench calls") == 1


def test_a_report_runs_its_first_size_and_saves_nothing(capsys, monkeypatch, tmp_path):
    seen = []

    def table(mark, benchmark, save_path, show_plots, print_data):
        """Triton's own needs pandas and matplotlib."""
        seen.append((benchmark.x_vals, save_path, show_plots, print_data))

    monkeypatch.setattr(triton.testing.Mark, "_run", table)
    benchmark = triton.testing.Benchmark(["n"], [8, 1 << 30], "kind", ["a"], ["A"], "speed", {})
    with ck.triton.install():
        triton.testing.perf_report(benchmark)(print).run(True, True, save_path=tmp_path)
    assert seen == [([8], "", False, True)] and not list(tmp_path.iterdir())
    assert "times mean nothing" in capsys.readouterr().err


def test_proton_records_nothing(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with ck.triton.install() as gpu:
        import triton.profiler as proton
        import triton.profiler.viewer as viewer

        proton.start("profile", hook="triton")
        with proton.scope("launch"):
            accumulate[(1,)](torch.zeros(256, dtype=torch.int32), BLOCK=512)
        proton.finalize()
        viewer.print_tree(*viewer.parse(["time/ms"], "profile.hatchet"))
    assert gpu.launches == 1 and not list(tmp_path.iterdir())
    assert "Proton records and shows nothing" in capsys.readouterr().err
