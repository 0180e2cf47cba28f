"""Fast paths give the plain ones' numbers, and training uses the threads that it should."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gymnasium import spaces

from engines.host import usable_cores
from engines.mlx_baselines import A2C, DQN
from engines.mlx_baselines.common import shortcuts, threads
from engines.mlx_baselines.common.backend import BLAS, mx, nn, tree_flatten

needs_mkl = pytest.mark.skipif(
    not BLAS.name.endswith("MKL") or usable_cores() == 1, reason="it needs MKL and a second core"
)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="threads are placed on Linux only")

# With no compiler every update calls the extractor, which can then ask MKL for its count.
SCRIPT = """
import json, sys
exec(sys.argv[1])
from engines.mlx_baselines import DQN
from engines.mlx_baselines.common import threads
from engines.mlx_baselines.common.backend import BLAS
from engines.mlx_baselines.common.torch_layers import FlattenExtractor
exec(sys.argv[2])

def count():
    return BLAS.library.mkl_serv_domain_get_max_threads(1)

class Asking(FlattenExtractor):
    def forward(self, observations):
        if len(observations) > 1:
            seen.add(count())
        return super().forward(observations)

found = {"before": count()}
for width in (16, 512):
    seen, options = set(), {"net_arch": [width, width], "features_extractor_class": Asking}
    DQN("MlpPolicy", "CartPole-v1", learning_starts=4, policy_kwargs=options, device="cpu").learn(12)
    found[width] = sorted(seen)
found["after"] = count()
if "torch" in sys.modules:
    found["torch"] = torch.get_num_threads()
print(json.dumps(found))
"""


def run(script, *arguments, **settings):
    plain = {name: value for name, value in os.environ.items() if "_NUM_THREADS" not in name}
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, env=plain | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def thread_counts(before="", after="", **settings):
    return run(SCRIPT, before, after, MLX_DISABLE_COMPILE="1", **settings)


def test_the_fused_tanh_is_tanh():
    positive = np.r_[0, np.logspace(-30, 0, 300), np.linspace(0, 12, 100_001), 1e30, np.inf]
    x = np.r_[positive, -positive, np.nan].astype(np.float32)
    with shortcuts.fused():
        fast = np.asarray(shortcuts.through(nn.Tanh(), mx.array(x)))
    np.testing.assert_allclose(fast, np.tanh(x.astype(float)), rtol=4e-7)
    assert np.nanmax(np.abs(fast)) <= 1
    assert not np.array_equal(fast, shortcuts.through(nn.Tanh(), mx.array(x)), equal_nan=True)


def test_shortcuts_give_the_layers_own_outputs_and_gradients():
    mx.random.seed(0)
    network = nn.Sequential(nn.Linear(40, 90), nn.Tanh(), nn.Linear(90, 70), nn.ReLU(), nn.Linear(70, 2))
    x = 3 * mx.random.normal((200, 40))

    def fast(x):
        for layer in network.layers:
            x = shortcuts.through(layer, x)
        return x

    def gradients(forward):
        return dict(tree_flatten(nn.value_and_grad(network, lambda: mx.square(forward(x)).mean())()[1]))

    np.testing.assert_allclose(fast(np.asarray(x)), network(x), atol=2e-6)
    with shortcuts.fused():
        np.testing.assert_allclose(fast(x), network(x), atol=2e-6)
        ours = gradients(fast)
    for name, plain in gradients(network).items():
        np.testing.assert_allclose(ours[name], plain, atol=1e-6)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="there is no g++")
def test_a_fused_update_gives_the_plain_ones_weights(full_path):
    script = """
import json
from engines.mlx_baselines import PPO
model = PPO("MlpPolicy", "CartPole-v1", n_steps=128, seed=0, device="cpu").learn(128)
print(json.dumps({name: array.tolist() for name, array in model.policy.state_dict().items()}))
"""
    fused, plain = run(script, PATH=full_path), run(script, MLX_DISABLE_COMPILE="1")
    for name in plain:
        np.testing.assert_allclose(fused[name], plain[name], atol=1e-5)


@needs_mkl
def test_only_a_wide_network_gets_threads_and_only_while_it_updates():
    found = thread_counts()
    assert (found["16"], found["512"]) == ([1], [2])
    assert found["after"] == found["before"] > 1


@needs_mkl
@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 2])
def test_a_count_that_the_user_set_stays(count):
    for found in (
        thread_counts(OMP_NUM_THREADS=str(count)),
        thread_counts(after=f"BLAS.use_threads({count}, 1)"),
    ):
        assert (found["16"], found["512"], found["after"]) == ([count], [count], count)


@needs_mkl
@pytest.mark.slow
@pytest.mark.parametrize("order", ["before", "after"])
def test_pytorch_keeps_its_threads(order):
    found = thread_counts(**{order: "import torch"})
    assert found["16"] == [1]
    assert found["torch"] == found["after"] == run("import torch; print(torch.get_num_threads())")


@needs_mkl
def test_openmp_has_more_threads_than_cpus_for_a_while_only():
    script = """
import json, time, psutil
from engines.mlx_baselines.common import threads

def added(wanted):
    deadline = time.monotonic() + 20
    while (count := psutil.Process().num_threads() - before) != wanted and time.monotonic() < deadline:
        time.sleep(0.01)
    return count

threads.SLEEPY_SECONDS = 0.5
before, cpus = psutil.Process().num_threads(), len(psutil.Process().cpu_affinity())
threads.stop_spinning()
print(json.dumps([added(cpus + 1) - cpus, added(0)]))
"""
    assert run(script) == [1, 0]


@linux_only
def test_numpy_multiplies_small_batches_on_one_thread():
    script = """
import json, numpy as np
from engines.mlx_baselines.common import threads
count, seen = threads.NUMPY_BLAS._get, []
before, np.dot = count(), lambda *_: seen.append(count())
for width in (64, 1024):
    threads.dot(np.zeros((2048, width)), np.zeros((width, width)))
print(json.dumps([before, *seen, count()]))
"""
    before, small, large, after = run(script)
    assert (small, large, after) == (1, before, before)


def test_a_convolution_counts_as_wide(noise_env):
    env = noise_env(spaces.Box(0, 255, (4, 48, 48), np.uint8), spaces.Discrete(2))
    policy = A2C("CnnPolicy", env, policy_kwargs={"features_extractor_kwargs": {"features_dim": 8}}).policy
    assert threads.Sizes(policy).largest_product(np.zeros((32, 4, 48, 48))) > 2 * threads.WORK_PER_THREAD


@linux_only
def test_a_small_update_shares_a_core_and_leaves_its_caller_free(monkeypatch):
    monkeypatch.setattr(BLAS, "chosen_threads", None)

    def train():
        before = os.sched_getaffinity(0), os.sched_getscheduler(0)
        model = DQN("MlpPolicy", "CartPole-v1", learning_starts=4, seed=0, device="cpu").learn(16)
        assert (os.sched_getaffinity(0), os.sched_getscheduler(0)) == before
        worker = threads.shared_core()._worker
        assert len(os.sched_getaffinity(worker)) == 1 and os.sched_getscheduler(worker) == os.SCHED_BATCH
        return [array.tolist() for array in model.policy.state_dict().values()]

    with ThreadPoolExecutor(1) as other_thread:
        assert other_thread.submit(train).result() == train()
