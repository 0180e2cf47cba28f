"""A GPU that NVIDIA's driver reports and PyTorch cannot use. Only the driver's library is a stand-in."""

from importlib import import_module
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")

from engines.common import torch_setup  # noqa: E402

NVML = """
    from types import SimpleNamespace
    class NVMLError(Exception): pass
    nvmlInit = lambda: None
    nvmlDeviceGetCount = lambda: 1
    nvmlSystemGetDriverVersion = lambda: "470.57"
    nvmlDeviceGetHandleByUUID = nvmlDeviceGetHandleByIndex = lambda name: name
    nvmlDeviceGetMemoryInfo = nvmlDeviceGetUtilizationRates = lambda _: SimpleNamespace(used=1, gpu=0)
"""


@pytest.fixture
def unusable_gpu(lab, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(lab.write("site/pynvml.py", NVML).parent))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-that-torch-cannot-find")


def about_the_device(report):
    return [problem for problem in report["problems"] if problem["key"] == "train.device"]


@pytest.mark.slow
@pytest.mark.parametrize("baseline", ["drone_quick", "td3_quick"])
def test_check_warns_on_auto_and_refuses_cuda(lab, unusable_gpu, baseline):
    (warning,) = about_the_device(lab.json("check", baseline))
    assert warning["level"] == "warning"
    assert "cannot use the cuda device" in warning["message"] and "driver 470.57" in warning["message"]
    (error,) = about_the_device(lab.json("check", baseline, "--set", "train.device=cuda", code=2))
    assert "cannot use the cuda device" in error["message"]
    assert about_the_device(lab.json("check", baseline, "--set", "train.device=cpu")) == []


@pytest.mark.slow
def test_doctor_tries_each_device(lab, unusable_gpu):
    findings = {finding["subject"]: finding for finding in lab.json("doctor", code=1)["findings"]}
    assert "a matrix product works" in findings["device cpu"]["detail"]
    assert [subject for subject, finding in findings.items() if finding["remedy"]] == ["device cuda"]


@pytest.mark.slow
def test_the_log_of_a_run_says_so(lab, unusable_gpu):
    sets = ("train.total_timesteps=300", "train.warmup_steps=200", "eval.episodes=1", "eval.final_episodes=1")
    report = lab.json("run", "td3_pendulum", *(f"--set={one}" for one in (*sets, "critic.hidden_size=256")))
    assert "cannot use the cuda device" in lab.run(report["run_id"]).log.read_text()


def test_a_gpu_without_kernels_is_found_out_by_using_it(monkeypatch, capsys):
    def ones(*size, device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nAdvice.")

    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.setattr(torch_setup, "present_devices", lambda: ("cpu", "cuda"))
    assert torch_setup.pick_device("auto") == "cpu"
    assert "no kernel image is available for execution on the device), so" in capsys.readouterr().out
    with pytest.raises(torch_setup.JobError, match="no kernel image"):
        torch_setup.pick_device("cuda")


class Chosen(Exception):
    """Ends a job once it has put its networks on a device."""


@pytest.mark.needs("numba")
@pytest.mark.parametrize(
    ("baseline", "sets", "gpu", "device"),
    [
        ("td3_pendulum", {}, "mps", "cpu"),
        ("td3_pendulum", {"critic.hidden_size": 257}, "mps", "mps"),
        ("td3_pendulum", {"train.device": "mps"}, "mps", "mps"),
        ("td3_pendulum", {}, "cuda", "cpu"),
        ("td3_pendulum", {"critic.hidden_size": 256}, "cuda", "cuda"),
        ("td3_pendulum", {"train.batch_size": 1024}, "cuda", "cuda"),
        ("td3_pendulum", {"train.batch_size": 1024}, "mps", "cpu"),
        ("cartpole", {}, "cuda", "cpu"),
        ("drone_quick", {}, "cuda", "cuda"),
        ("dreamer_pendulum", {}, "mps", "cpu"),
        ("dreamer_pendulum", {"model.latent": "categorical", "model.latent_size": 33}, "mps", "mps"),
    ],
)
def test_auto_keeps_small_networks_off_a_gpu(lab, monkeypatch, baseline, sets, gpu, device):
    def to(network, device):
        raise Chosen(device)

    monkeypatch.setattr(torch_setup, "device_fault", lambda device: None if device == gpu else "absent")
    monkeypatch.setattr(torch.nn.Module, "to", to)
    monkeypatch.setattr(torch, "set_flush_denormal", lambda _: None)  # it would outlast the test
    config = lab.resolve(baseline, sets, any_host=True)
    with pytest.raises(Chosen, match=device):
        import_module(config.engine.job_module).train(
            SimpleNamespace(config=config.nested, checkpoint=None, beat=None, cores=1)
        )


def test_convolutions_are_worth_apples_gpu_at_any_width(monkeypatch):
    monkeypatch.setattr(torch_setup, "device_fault", lambda device: None if device == "mps" else "absent")
    assert torch_setup.pick_device("auto", 256) == "cpu"
    assert torch_setup.pick_device("auto", 64, convolves=True) == "mps"
