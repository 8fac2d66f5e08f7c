"""The engines agree, and the GPU's logic holds on a faked driver and memory."""

import ctypes
import io
import json
import pickle
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import cartocell_bmz as cc
from cartocell_bmz.analyses import models
from cartocell_bmz.batch import launch, local, run
from cartocell_bmz.batch.task import perform
from cartocell_bmz.io.tiff_writer import write_stack
from cartocell_bmz.runtime import cuda, onnx_engine, shared_gpu
from cartocell_bmz.runtime.engine import REFERENCE, Compute, OutOfDeviceMemoryError, open_engine
from cartocell_bmz.runtime.verify import check_test_output
from cartocell_bmz.segment.model import Model

pytestmark = pytest.mark.usefixtures("no_figures")

CUDA = "CUDAExecutionProvider"
ON_CUDA = ("--device", "cuda", "--precision", "float32")
NO_KERNEL = (
    "[ONNXRuntimeError] : 1 : FAIL : Non-zero status code returned while running Conv node. "
    "[with ERRTYPE = cudaError] CUDA failure 209: no kernel image is available for execution on "
    "the device ; GPU=0 ; hostname=lab ; file=conv.cc"
)


@pytest.fixture
def gpu(monkeypatch):
    """A driver, and an ONNX Runtime that says CUDA and computes on the CPU."""
    state = SimpleNamespace(code=0, version=13000, starts=True, room=99, batches=[])
    state.failures, state.options, state.shapes, state.loads = {}, {}, set(), 0
    real_session, real_library = onnx_engine._session, ctypes.CDLL

    def give(value):
        return lambda pointer: setattr(pointer.contents, "value", value())

    driver = SimpleNamespace(
        cuInit=lambda _: state.code,
        cuDriverGetVersion=give(lambda: state.version),
        cuDeviceGetCount=give(lambda: 1),
    )

    def session(weights, providers, threads):
        real = real_session(weights, ["CPUExecutionProvider"], threads)
        if providers == ["CPUExecutionProvider"]:
            return real
        precision = "float16" if b"graph_input_cast" in weights else "float32"
        ((_, state.options[precision]),) = providers
        state.loads += 1

        def run(names, given):
            if precision in state.failures:
                raise RuntimeError(state.failures[precision])
            (tensor,) = given.values()
            state.batches.append(len(tensor))
            state.shapes.add(tensor.shape[2:])
            if state.batches[-1] > state.room:
                raise RuntimeError("Failed to allocate memory for requested buffer of size 9")
            return real.run(names, given)

        started = [CUDA] if state.starts else []
        return SimpleNamespace(run=run, get_inputs=real.get_inputs, get_providers=lambda: started)

    monkeypatch.setattr(
        ctypes,
        "CDLL",
        lambda name, *a, **k: driver if name == cuda._DRIVER else real_library(name, *a, **k),
    )
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(onnx_engine, "_session", session)
    return state


@pytest.mark.parametrize("engine", ["openvino", "onnxruntime"])
def test_each_engine_gives_the_test_output_in_float32(engine):
    model = cc.load_model("cysts", "cpu", engine, "float32")
    assert check_test_output(model) < 1e-3 and model.engine.name.startswith(engine)


def test_the_default_finds_the_cells_that_the_published_package_does(model, exact_model, sample):
    ours, exact = (cc.segment_image(sample.image, each).cells for each in (model, exact_model))
    assert model.engine.name.startswith("openvino")
    assert cc.match_labels(exact, ours)[0.75].f1 == 1


@pytest.mark.parametrize("depth", [1, 4, 7, 10])
def test_winograds_convolution_is_the_plain_one_at_any_depth(depth):
    random = np.random.default_rng(depth)
    kernels = random.normal(size=(40, 32, 3, 3, 3)).astype(np.float32) / 30
    stack = random.normal(size=(2, 32, depth, 5, 6)).astype(np.float32)
    x, y = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [None] * 5) for n in "xy")
    convolution = helper.make_node("Conv", ["x", "kernels"], ["y"], pads=[1] * 6)
    weights = [onnx.numpy_helper.from_array(kernels, "kernels")]
    graph = helper.make_graph([convolution], "one layer", [x], [y], weights)
    file = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    ours, plain = (
        open_engine(file.SerializeToString(), compute)
        for compute in (Compute("cpu", "openvino"), REFERENCE)
    )
    np.testing.assert_allclose(ours(stack), plain(stack), atol=1e-4)
    ran = ours._request.get_compiled_model().get_runtime_model().get_ops()
    assert [op.get_rt_info()["layerType"].astype(str) for op in ran].count("Convolution") >= 6


def test_the_number_of_threads_changes_nothing(model, sample):
    pair = cc.as_image(np.tile(np.pad(sample.image, 9, "reflect"), 2), (0.7, 0.62, 0.62))
    one, three = (
        cc.segment_image(pair, Model(model.package, Compute("cpu", threads=n))) for n in (1, 3)
    )
    assert one.cells.equals(three.cells) and one.confidence == three.confidence


def test_a_record_names_its_engine_and_precision(stack_file, tmp_path, cli):
    cli("predict", stack_file, "-o", tmp_path, "--engine", "onnxruntime", "--device", "cpu")
    used = json.loads((tmp_path / "records" / "cyst.json").read_bytes())["result"]["models"][0]
    assert (used["engine"].split()[0], used["precision"]) == ("onnxruntime", "float32")
    assert (
        "another --engine"
        in cli("predict", stack_file, "-o", tmp_path, "--engine", "openvino").text
    )


@pytest.fixture
def long_run(monkeypatch):
    monkeypatch.setattr(models, "_SECONDS_THAT_REPAY_A_GPU", 0)


def test_a_short_run_does_not_start_the_gpu_unless_asked(gpu, stack_file, tmp_path, cli):
    said = cli("predict", stack_file, "-o", tmp_path / "auto").text
    assert "cpu (not CUDA: this run is too short" in said and not gpu.options
    assert "on cuda" in cli("predict", stack_file, "-o", tmp_path / "asked", *ON_CUDA).text
    assert gpu.batches


def test_a_computer_with_no_driver_is_not_told_that_a_longer_run_would_use_its_gpu(monkeypatch):
    monkeypatch.setattr(cuda, "_DRIVER", "no such library")
    compute = models.compute_for(cc.Settings(), network_seconds=0).resolve(b"", ())
    assert str(compute) == "cpu (not CUDA: no NVIDIA driver was found)"


def test_workers_have_their_tiles_run_by_the_process_that_owns_the_gpu(gpu, sample, tmp_path, cli):
    """The stand-in for CUDA exists only in this process, so a worker cannot use one of its own."""
    for name, stack in (("a", sample.image), ("b", sample.image[::-1])):
        write_stack(tmp_path / "raw" / f"{name}.tif", sample.image.copy(data=stack.data))
    arguments = "predict", tmp_path / "raw", "--workers", 2, *ON_CUDA
    assert cli(*arguments, "-o", tmp_path / "out").code == 0
    results = cc.open_results(tmp_path / "out")
    assert cc.match_labels(sample.cells, results.image("a").labels)[0.5].f1 > 0.95
    # One is the check of the device, and the other serves both workers.
    assert gpu.loads == 2


def test_an_error_on_the_gpu_is_raised_in_the_worker(gpu, model, monkeypatch):
    owner = shared_gpu.GpuOwner()
    monkeypatch.setattr(
        shared_gpu, "ask_owner", lambda r: pickle.loads(pickle.dumps(owner.answer(r)))
    )
    borrowing = Model(model.package, Compute("cuda", precision="float32"))
    assert isinstance(borrowing.engine, shared_gpu.BorrowedEngine)
    gpu.room = 0
    with pytest.raises(OutOfDeviceMemoryError):
        borrowing.probabilities(np.ones((16, 16, 16)))


@pytest.mark.filterwarnings("ignore:the float32 number")
def test_crops_reach_the_gpu_in_few_shapes_and_give_the_same_cells(gpu, exact_model, sample):
    on_gpu = cc.load_model()
    assert on_gpu.engine.precision == "float16"
    gpu.shapes.clear()
    for side in (33, 48, 50, 64):
        assert on_gpu.probabilities(np.ones((side, 20, 20)))["region"].shape == (side, 20, 20)
    assert gpu.shapes == {(64, 32, 32)}
    ours, exact = (cc.segment_image(sample.image, each).cells for each in (on_gpu, exact_model))
    assert cc.match_labels(exact, ours)[0.75].f1 == 1


@pytest.mark.usefixtures("long_run")
def test_a_run_that_chose_the_gpu_never_goes_on_without_it(gpu, stack_file, tmp_path, monkeypatch):
    def lose_the_gpu(task):
        gpu.starts = False
        return perform(task)

    monkeypatch.setattr(run, "perform", lose_the_gpu)
    assert "could not start CUDA" in cc.predict(stack_file, tmp_path)["reason"][0]


def test_openvino_loads_none_of_its_telemetry():
    code = (
        "import sys, cartocell_bmz as cc; cc.load_model(engine='openvino').engine;"
        "sys.exit(any('telemetry' in name for name in sys.modules if 'openvino' in name))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_cuda_runs_on_cuda_or_fails_with_the_cause():
    automatic = cc.load_model().compute
    if automatic.device == "cuda":
        assert check_test_output(cc.load_model(device="cuda", precision="float32")) < 1e-3
    else:
        with pytest.raises(cc.CartoCellError, match="Cannot use CUDA") as failure:
            cc.load_model(device="cuda")
        assert automatic.why_not_cuda in str(failure.value)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"code": 100}, "sees no GPU, with CUDA_VISIBLE_DEVICES set to ''"),
        ({"code": 803}, "error 803"),
        ({"version": 12040}, "is for CUDA 12.4, and 13 is needed"),
        ({"starts": False}, "cudnn of CUDA 13 and cuDNN 9 did not load"),
    ],
)
def test_info_names_what_is_wrong_with_cuda(gpu, cli, monkeypatch, fault, cause):
    vars(gpu).update(fault)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(cuda.psutil.Process, "memory_maps", lambda _: [])
    assert cause in cli("info").text
    assert cc.load_model().compute.device == "cpu"
    with pytest.raises(cc.CartoCellError, match=cause):
        cc.load_model(device="cuda")


@pytest.mark.parametrize(
    ("libraries", "failure", "cause"),
    [
        (["cudart", "cublas"], "cuDNN is unavailable", "the libraries cudnn of CUDA 13"),
        (
            cuda._LIBRARIES,
            NO_KERNEL,
            "cuda: CUDA failure 209: no kernel image is available for execution on the device",
        ),
        (cuda._LIBRARIES, "CUDA failure 2: out of memory", "too little free memory for one tile"),
    ],
)
def test_a_gpu_that_loads_the_network_but_cannot_run_it_is_passed_over(
    gpu, cli, monkeypatch, libraries, failure, cause
):
    gpu.failures = {"float32": failure, "float16": failure}
    loaded = [SimpleNamespace(path=f"lib{name}.so") for name in libraries]
    monkeypatch.setattr(cuda.psutil.Process, "memory_maps", lambda _: loaded)
    for load in (cc.load_model, cc.load_classifier):
        compute = load().compute
        assert compute.device == "cpu" and cause in compute.why_not_cuda
        with pytest.raises(cc.CartoCellError, match=f"Cannot use CUDA: .*{cause}"):
            load(device="cuda")
    said = cli("info").text
    assert cause in said and "hostname" not in said


@pytest.mark.usefixtures("long_run")
def test_without_cudnn_a_run_succeeds_on_the_cpu_and_says_why(gpu, cli, stack_file, tmp_path):
    gpu.failures = {"float32": "cuDNN is unavailable", "float16": "cuDNN is unavailable"}
    outcome = cli("predict", stack_file, "-o", tmp_path / "out")
    assert outcome.code == 0 and "cpu (not CUDA: the libraries" in outcome.text
    record = json.loads((tmp_path / "out" / "records" / "cyst.json").read_bytes())
    assert record["result"]["models"][0]["device"] == "cpu"


@pytest.mark.filterwarnings("ignore:the float32 number")
def test_tensor_cores_are_for_float16_alone_which_may_fail(gpu):
    gpu.failures = {"float16": NO_KERNEL}
    model = cc.load_model()
    assert (model.engine.device, model.engine.precision) == ("cuda", "float32")
    assert (gpu.options["float16"]["use_tf32"], gpu.options["float32"]["use_tf32"]) == (1, 0)
    gpu.failures = {"float32": NO_KERNEL}
    with pytest.raises(cc.CartoCellError, match="failed on cuda: CUDA failure 209: no kernel"):
        model.probabilities(np.ones((16, 16, 16)))


@pytest.mark.skipif(CUDA not in onnxruntime.get_available_providers(), reason="it is for CPUs only")
def test_the_real_cuda_provider_prints_nothing():
    """With no GPU it fails to start, and logs that where it logs cuDNN's failed plans."""
    code = (
        "import cartocell_bmz as cc; from cartocell_bmz.runtime import cuda;"
        "cuda._check_driver = lambda: 'faked'; print(cc.load_model().compute.device)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.strip() in ("cpu", "cuda") and done.stderr == ""


def test_info_sees_that_one_onnx_runtime_has_overwritten_the_other(gpu, cli, monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", list)
    assert "onnxruntime has overwritten onnxruntime-gpu" in cli("info").text


@pytest.mark.filterwarnings("ignore:the float32 number")
def test_half_precision_is_taken_only_where_it_agrees(gpu, model):
    assert cc.load_model().engine.precision == "float16"
    assert cc.load_model(precision="float32").engine.precision == "float32"
    name, file = model.description.outputs[0].test_tensor.source, io.BytesIO()
    np.save(file, np.load(io.BytesIO(model.package.contents[name])) + 0.01)
    other = model.package.with_files({name: file.getvalue()})
    assert Model(other, Compute()).engine.precision == "float32"


@pytest.mark.filterwarnings("ignore:the float32 number")
def test_the_gpu_and_half_precision_are_checked_with_both_channels(gpu):
    model = cc.load_model("cysts-nuclei")
    assert (model.engine.device, model.engine.precision) == ("cuda", "float16")


def test_tiles_go_in_batches_that_shrink_when_memory_runs_out(gpu, model):
    description = model.description.model_copy(deep=True)
    description.config.largest_tile = (48, 48, 48)
    package, stack = (
        replace(model.package, description=description),
        np.random.default_rng(0).random((80, 80, 48)),
    )
    gpu.room = 3
    batched = Model(package, Compute("cuda", precision="float32"))
    maps = batched.probabilities(stack)["contour"]
    assert gpu.batches == [1, 8, 4, 2, 2, 2, 2, 1]
    np.testing.assert_allclose(
        maps, Model(package, REFERENCE).probabilities(stack)["contour"], atol=1e-5
    )
    gpu.room = 0
    with pytest.raises(cc.CartoCellError, match="memory is full"):
        batched.probabilities(stack)


@pytest.mark.parametrize(("free_gib", "image_gib", "workers"), [(64, 0, 16), (7, 2, 2), (1, 2, 1)])
@pytest.mark.usefixtures("default_workers")
def test_workers_fit_the_cores_and_the_memory(monkeypatch, free_gib, image_gib, workers):
    monkeypatch.setattr(launch, "usable_cores", lambda: 32)
    monkeypatch.setattr(launch, "memory_limit", lambda: 2**40)
    monkeypatch.setattr(launch.psutil, "cpu_count", lambda logical: 16)
    monkeypatch.setattr(
        launch.psutil, "virtual_memory", lambda: SimpleNamespace(available=free_gib * 2**30)
    )
    task = SimpleNamespace(
        analysis=SimpleNamespace(bytes_needed=lambda _: image_gib * 2**30),
    )
    assert local.default_worker_count([task]) == workers
