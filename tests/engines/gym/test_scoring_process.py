"""A run's score comes from a process that training has not touched, however that process is made."""

import signal
import sys

import psutil
import pytest
from support import alive

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")]
# As with a curriculum, the reward depends on what the process has played.
AGEING = """
    import os, sys, gymnasium
    played = 0
    def pay(_):
        global played
        played += 1
        return float(played > 600)
    def make():
        if {crashes} and "train.json" in sys.argv[1] and os.getpgid(0) != os.getpid():
            os._exit(3)
        return gymnasium.wrappers.TransformReward(gymnasium.make("Pendulum-v1"), pay)
"""
SETS = {
    "env_name": "ageing:make",
    "train.total_timesteps": 4096,
    "eval.episodes": 2,
    "eval.final_episodes": 2,
}


@pytest.mark.parametrize(("baseline", "crashes"), [("cartpole", False), ("td3_pendulum", True)])
def test_the_score_knows_nothing_of_training(lab, baseline, crashes):
    lab.write("ageing.py", AGEING.format(crashes=crashes))
    run = lab.train(baseline, SETS)
    assert (run.state, run.progress.metrics["eval/mean_reward"], run.score) == ("finished", 200, 0)
    assert (run.dir / "attempts" / "1-evaluate.json").exists() == crashes


def test_under_slurm_a_scored_environment_can_end_its_simulator(lab):
    source = """
        import subprocess, gymnasium
        def make():
            simulator = subprocess.Popen(["sleep", "5"])
            simulator.terminate()
            code = simulator.wait()
            return gymnasium.wrappers.TransformReward(gymnasium.make("Pendulum-v1"), lambda _: float(code))
    """
    lab.write("simulated.py", source)
    sets = SETS | {"env_name": "simulated:make", "environ.SLURM_JOB_ID": "1", "env.num_envs": 2}
    assert lab.train("cartpole", sets).score == 200 * -signal.SIGTERM


def test_with_numba_turned_off_pytorch_trains(lab):
    run = lab.train("td3_pendulum", {"train.total_timesteps": 2100, "environ.NUMBA_DISABLE_JIT": "1"})
    assert (run.state, run.progress.metrics["updates"] > 0) == ("finished", True)
    assert "without compiled kernels" in run.log.read_text()


def test_a_stop_ends_the_scoring_and_keeps_the_training(lab):
    run_id = lab.queue("cartpole", {"train.total_timesteps": 2048, "eval.final_episodes": 1_000_000})
    run = lab.until(run_id, lambda run: run.progress.phase == "evaluating" or not run.active)
    (scorer,) = psutil.Process(run.launch.job_pid).children()
    stopped = lab.json("stop", run_id)
    assert (stopped["state"], stopped["reason"], stopped["steps"]) == ("stopped", "stopped on request", 2048)
    assert stopped["checkpoint"] and lab.run(run_id).attempt.trained
    assert not alive(scorer.pid)
