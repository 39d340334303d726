"""The scripts learn, and their fast paths give the plain answer."""

import copy
import csv
import json
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gaex.agents import dqn_gaex, dqn_gaex_chain, ppo_gaex
from torch import nn

import gaex
from gaex._core.optimizers import make_optimizer
from gaex.bonuses.parts.scaled import ScaledBonus
from gaex.bonuses.registry import BONUSES
from gaex.runs.checkpoints import load_checkpoint
from gaex.training.devices import Captured
from gaex.training.environments import with_features
from gaex.training.networks import NatureTrunk
from toys import DeepVault, Side, Vault

TINY_DQN = "--num-envs 2 --buffer-size 2000 --learning-starts 40 --batch-size 8 --train-every 16 --log-every 1"
TINY_PPO = "--num-envs 2 --num-steps 32 --minibatches 2 --epochs 1 --log-every 1"
QUICK_HASH = "--bonus-options first_training=30 updates=1 batch_size=2"
on_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def train(script, folder, flags):
    script.train(script.Args.parse([*flags.split(), "--run-dir", str(folder), "--threads", "1"]))
    with (folder / "episodes.csv").open() as file:
        return list(csv.DictReader(file))


def returns(rows):
    return np.array([float(row["return"]) for row in rows])


def flat(network):
    return torch.cat([value.flatten() for value in network.values() if isinstance(value, torch.Tensor)])


def weights(folder):
    return flat(load_checkpoint(folder)["parts"]["network"])


def in_place_of_atari(monkeypatch, game):
    def make_vector(args, num_envs, repeat, **rules):
        factories = [lambda: gaex.FrameStack(gym.wrappers.RecordEpisodeStatistics(game()))] * num_envs
        return with_features(gym.vector.SyncVectorEnv(factories, autoreset_mode="SameStep"), args)

    for script in (dqn_gaex, ppo_gaex):
        monkeypatch.setattr(script, "make_vector", make_vector)


@pytest.fixture
def side_game(monkeypatch):
    in_place_of_atari(monkeypatch, Side)


VAULT_DQN = (
    "--num-envs 16 --train-every 16 --batch-size 32 --buffer-size 4000 --learning-starts 500 --target-every 100 "
    "--n-step 2 --gamma 0.9 --advantage-scale 1 --epsilon-middle 0.1 --epsilon-decays 2e-3 5e-6 --longest-hold 1 "
    "--action-repeat 1 --double-q --value-stretch 0 --total-timesteps 16000"
)
VAULT_PPO = (
    "--env-id Pong --num-envs 16 --num-steps 16 --epochs 1 --minibatches 8 --gamma 0.7 --gae-lambda 0.7 "
    "--clip-range 0.2 --entropy-weight 0.2 --beta 10 --total-timesteps 30000"
)


@pytest.mark.parametrize(
    ("script", "game", "flags"), [(dqn_gaex, DeepVault, VAULT_DQN), (ppo_gaex, Vault, VAULT_PPO)], ids=["dqn", "ppo"]
)
def test_only_the_bonus_finds_a_hidden_reward(monkeypatch, tmp_path, script, game, flags):
    in_place_of_atari(monkeypatch, game)
    found = {name: returns(train(script, tmp_path / name, f"{flags} --bonus {name}")) for name in ("gaex", "none")}
    assert found["gaex"][-300:].mean() > 0.4 and found["none"][-300:].mean() < 0.02


@pytest.mark.parametrize("preset", ["lean", "fast", "paper"])
def test_dqn_learns_a_pixel_game(side_game, tmp_path, preset):
    flags = f"--preset {preset} --bonus none --num-envs 4 --buffer-size 3000 --learning-starts 200 --batch-size 32 "
    flags += "--train-every 8 --target-every 100 --gamma 0.5 --n-step 2 --total-timesteps 2000 "
    flags += "--epsilon-decays 0.001 0.001 --epsilon-end 0"
    scores = returns(train(dqn_gaex, tmp_path, flags))
    assert scores[:20].mean() < 6.5 and scores[-20:].mean() > 9.5


def test_ppo_learns_a_pixel_game(side_game, tmp_path):
    flags = "--env-id Pong --num-envs 4 --num-steps 32 --gamma 0.5 --total-timesteps 2000 --learning-rate 0.001"
    scores = returns(train(ppo_gaex, tmp_path, flags))
    assert scores[:10].mean() < 6.5 and scores[-20:].mean() > 8.5


@pytest.mark.parametrize(("env_id", "goal"), [("CartPole-v1", 150), ("InvertedPendulum-v5", 100)])
def test_ppo_learns_discrete_and_continuous_control(tmp_path, env_id, goal):
    rows = train(ppo_gaex, tmp_path, f"--env-id {env_id} --total-timesteps 50000")
    assert returns(rows)[:20].mean() < 40 and returns(rows)[-20:].mean() > goal
    assert all(0 <= int(row["length"]) - float(row["return"]) <= 1 and "." not in row["return"] for row in rows)


def test_only_a_real_bonus_crosses_the_shuffled_chain(tmp_path):
    flags = "--chain-length 30 --shuffle-actions --bonus "
    finals = {name: returns(train(dqn_gaex_chain, tmp_path / name, flags + name))[-50:] for name in ("gaex", "none")}
    assert np.median(finals["gaex"]) == 10 and finals["none"].max() < 1


def test_the_paper_preset_solves_a_chain_that_no_bonus_does(tmp_path):
    flags = "--preset paper --chain-length 200"
    rows = train(dqn_gaex_chain, tmp_path / "gaex", flags)
    assert np.median(returns(rows)[-50:]) == 10 and rows[-1]["furthest"] == "200"
    assert returns(train(dqn_gaex_chain, tmp_path / "none", f"{flags} --bonus none"))[-50:].max() < 1
    assert 0 < float(rows[-1]["d_real"]) < 1 and 0 < float(rows[-1]["d_fake"]) < 1 and float(rows[-1]["bonus_std"]) > 0


def test_the_chain_script_takes_other_vector_observations(tmp_path):
    rows = train(dqn_gaex_chain, tmp_path, "--env-id CartPole-v1 --total-timesteps 1500 --bonus simhash")
    assert all(row["return"] == row["length"] for row in rows) and load_checkpoint(tmp_path)["updates"] > 10


# What a replay keeps differs from one bonus to the next. Of those that share their scaling, PPO tries one.
SHARING_A_BASE = {name for name, entry in BONUSES.items() if issubclass(entry.kind, ScaledBonus)} - {"pixel-icm"}


def sign_of_life(bonus):
    """The logged figure that must not be 0. A replay takes the mean off these."""
    recentred = bonus in ("gaex", "discriminator") or BONUSES[bonus].kind.centred_on_recent_steps
    return "bonus_std" if recentred else "bonus_mean"


@pytest.mark.parametrize(
    ("script", "tiny", "bonus"),
    [
        *((dqn_gaex, f"{TINY_DQN} --bonus-floor 0", bonus) for bonus in BONUSES),  # a floor can level a small batch
        *((ppo_gaex, TINY_PPO, bonus) for bonus in BONUSES if bonus not in SHARING_A_BASE),
    ],
)
def test_every_bonus_trains_on_atari(tmp_path, script, tiny, bonus):
    options = {"learned-hash": QUICK_HASH, "pixel-rnd": "--bonus-options train_every=64"}.get(bonus, "")
    train(script, tmp_path, f"--env-id Breakout --total-timesteps 320 --bonus {bonus} {tiny} {options}")
    state = load_checkpoint(tmp_path)
    assert state["updates"] > 0 and weights(tmp_path).isfinite().all()
    assert (state["logs"]["latest"][sign_of_life(bonus)] != 0) == (bonus != "none")


@pytest.mark.parametrize("bonus", [name for name, entry in BONUSES.items() if entry.reads == "state"])
def test_every_state_bonus_trains_on_the_chain(tmp_path, bonus):
    options = "--bonus-options state_action=true" if bonus == "count" else ""
    rows = train(dqn_gaex_chain, tmp_path, f"--total-timesteps 1000 --bonus {bonus} {options}")
    assert (float(rows[-1][sign_of_life(bonus)]) != 0) == (bonus != "none")


@pytest.mark.parametrize(("script", "tiny"), [(dqn_gaex, TINY_DQN), (ppo_gaex, TINY_PPO)])
def test_mario_trains_without_rewards(tmp_path, script, tiny):
    flags = f"--env-id SuperMarioBros-1-1 --mario-actions right --extrinsic-weight 0 --total-timesteps 300 {tiny}"
    randomly = " --epsilon-start 1 --epsilon-middle 1 --longest-hold 1 --total-timesteps 600"
    rows = train(script, tmp_path, flags + (randomly if script is dqn_gaex else ""))
    assert rows and all(float(row["furthest"]) > 200 and row["stages"] == "0" for row in rows)


def test_without_extrinsic_weight_only_the_bonus_moves_the_learner(tmp_path, monkeypatch):
    def learned(name, flags, scale):
        class Scaled(gaex.ChainMDP):
            def __init__(self, *args):
                super().__init__(*args)
                self.rewards = self.rewards * scale

        monkeypatch.setattr(dqn_gaex_chain, "ChainMDP", Scaled)
        train(dqn_gaex_chain, tmp_path / name, f"--chain-length 4 --total-timesteps 800 {flags}")
        return weights(tmp_path / name)

    alone = learned("alone", "--extrinsic-weight 0", 1)
    assert torch.equal(alone, learned("other rewards", "--extrinsic-weight 0", -50))
    assert not torch.equal(alone, learned("other beta", "--extrinsic-weight 0 --beta 2", 1))
    assert not torch.equal(alone, learned("with rewards", "", 1))


def test_switching_the_bonus_leaves_the_agents_random_stream(tmp_path):
    for name, flags in (("none", "--bonus none"), ("silent", "--beta 0")):
        train(dqn_gaex_chain, tmp_path / name, f"--total-timesteps 1500 {flags}")
    assert torch.equal(weights(tmp_path / "none"), weights(tmp_path / "silent"))


def test_a_best_game_is_replayed_newest_first(side_game, tmp_path, monkeypatch):
    batches, batch = [], dqn_gaex.Replay.batch
    monkeypatch.setattr(dqn_gaex.Replay, "batch", lambda *args: batches.append(args[1]) or batch(*args))
    flags = "--replay-best --num-envs 1 --buffer-size 500 --learning-starts 9999 --batch-size 10 --total-timesteps 205"
    flags += " --action-repeat 1"
    scores = returns(train(dqn_gaex, tmp_path, flags))
    records = [game for game in range(1, 20) if scores[game] > scores[:game].max()]
    assert records and [times.tolist() for _, times in batches] == [
        [*range(11 * g + 9, 11 * g - 1, -1)] for g in records
    ]


def test_names_get_one_spelling():
    typed = ["montezuma's revenge ", "ALE/Blackjack-v5", "Blackjack-v1", "super mario bros 1-2"]
    parsed = [ppo_gaex.Args.parse(["--env-id", name, "--bonus", "Pixel_RND"]) for name in typed]
    assert [args.env_id for args in parsed] == ["MontezumaRevenge", "Blackjack", "Blackjack-v1", "SuperMarioBros-1-2"]
    assert parsed[0].bonus == "pixel-rnd"


def test_presets_and_their_exceptions():
    parse = dqn_gaex.Args.parse
    paper = parse(["--preset", "paper"])
    assert (paper.batch_size, paper.train_every, paper.optimizer, paper.recipe) == (32, 4, "rmsprop", "paper")
    fast = parse(["--preset", "fast"])
    assert (fast.batch_size, fast.train_every, fast.num_envs, fast.n_step) == (512, 64, 256, 10)
    assert (parse([]).preset, parse([]).network, fast.network, paper.network) == ("lean", "tiles", "nature", "nature")
    assert parse(["--preset", "paper", "--batch-size", "512"]).batch_size == 512
    assert paper.dueling and not parse(["--env-id", "ALE/Freeway-v5", "--preset", "paper"]).dueling
    epsilons = [dqn_gaex.epsilon_at(paper, 50_000 + step) for step in (-1, 450_000, 900_000, 20_900_000, 10**9)]
    assert epsilons == pytest.approx([1, 0.55, 0.1, 0.09, 0.01])
    mario = parse(["--env-id", "SuperMarioBros"])
    assert {dqn_gaex.epsilon_at(mario, step) for step in (0, 10**6, 10**9)} == {0.02}


@pytest.mark.parametrize(
    ("script", "flags", "words"),
    [
        (dqn_gaex, "--env-id Ventrue", "Did you mean 'Venture'"),
        (dqn_gaex, "--env-id CartPole-v1", "ppo_gaex.py"),
        (dqn_gaex, "--num-envs 0", "--num-envs"),
        (dqn_gaex, "--num-envs 1 --buffer-size 1000000000", r"needs 1800\.0 GB"),
        (dqn_gaex, "--bonus simhsh", "Did you mean 'simhash'"),
        (dqn_gaex, "--device cuda:99", "no device"),
        (dqn_gaex, "--gamma 2", "--gamma"),
        (dqn_gaex, "--learning-rate nan", "--learning-rate"),
        (dqn_gaex, "--threads 0", "--threads"),
        (dqn_gaex, "--action-repeat 16", "--action-repeat .* 1 to 15"),
        (dqn_gaex, "--life-discount 1.5", "--life-discount"),
        (dqn_gaex, "--epsilon-decays -1 0", "--epsilon-decays"),
        (dqn_gaex_chain, "--bonus bass", "reads images"),
        (dqn_gaex_chain, "--bonus-options bits", "name=value"),
        (dqn_gaex_chain, "--bonus-options bits=3", "bits"),
        (dqn_gaex_chain, "--bonus nowhere:Bonus", "PYTHONPATH"),
        (dqn_gaex_chain, "--env-id Pendulum-v1", "discrete actions"),
        (dqn_gaex_chain, "--env-id Venture", "dqn_gaex.py"),
        (dqn_gaex_chain, "--buffer-size 20", "--buffer-size"),
        (ppo_gaex, "--env-id CartPol-v1", "Did you mean"),
        (ppo_gaex, "--env-id CartPole", "CartPole-v1"),
        (ppo_gaex, "--minibatches 7", "divide"),
    ],
)
def test_bad_flags_end_in_one_line_and_leave_no_folder(tmp_path, script, flags, words):
    with pytest.raises(SystemExit, match=f"^error: .*{words}"):
        script.launch(script.Args, script.train, [*flags.split(), "--run-dir", str(tmp_path / "run")])
    assert not (tmp_path / "run").exists()


def random_stacks(count):
    return torch.randint(256, (count, 4, 84, 84), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def test_the_blocked_trunk_is_the_nature_network():
    trunk, stacks = NatureTrunk(4, bfloat16=False), random_stacks(3)
    first = trunk.layers[0]
    kernel = first.weight.view(32, 4, 4, 4, 2, 2).permute(0, 1, 4, 2, 5, 3).reshape(32, 4, 8, 8)
    plain = trunk.layers[1:](nn.functional.conv2d(stacks / 255, kernel, first.bias, stride=4))
    torch.testing.assert_close(trunk(stacks), plain.permute(0, 2, 3, 1).flatten(1))


def q_network(bfloat16=False):
    return dqn_gaex.QNetwork(dqn_gaex.Args.parse(["--preset", "fast"]), 6, bfloat16)


def dqn_batch(device="cpu"):
    stacks, column = random_stacks(32), torch.linspace(-1, 1, 16)
    batch = stacks[:16], torch.arange(16) % 6, column, column.abs(), stacks[16:], column[:, None].repeat(1, 6)
    return [tensor.to(device) for tensor in batch]


def test_bfloat16_agrees_with_float32():
    results = []
    for bfloat16 in (False, True):
        torch.manual_seed(0)
        network = q_network(bfloat16=bfloat16)
        values = network(random_stacks(16)).detach()
        dqn_gaex.make_update(network, torch.optim.SGD(network.parameters(), 0), True)(*dqn_batch())
        results.append((values, torch.cat([parameter.grad.flatten() for parameter in network.parameters()])))
    (values, gradient), (rough_values, rough_gradient) = results
    assert (rough_values - values).norm() < 0.01 * values.norm()
    assert torch.cosine_similarity(gradient, rough_gradient, dim=0) > 0.99


def test_fused_rmsprop_is_torchs():
    network = q_network()
    twin, start = copy.deepcopy(network), copy.deepcopy(network.state_dict())
    theirs = torch.optim.RMSprop(twin.parameters(), 2.5e-4, alpha=0.95, eps=3e-3, centered=True)
    for learner, optimizer in ((network, make_optimizer("rmsprop", network, 2.5e-4, 3e-3)), (twin, theirs)):
        for _ in range(3):
            dqn_gaex.make_update(learner, optimizer, True)(*dqn_batch())
    torch.testing.assert_close(network.state_dict(), twin.state_dict(), atol=1e-6, rtol=0)
    assert not any(torch.equal(start[name], value) for name, value in network.state_dict().items())


def test_what_is_captured_never_reads_the_device():
    """The meta device holds no data, so anything that would wait for a GPU raises there."""
    network = q_network().to("meta")
    update = dqn_gaex.make_update(network, torch.optim.SGD(network.parameters(), 0.1), True)
    assert update(*dqn_batch("meta")).shape == (2,)
    assert network.greedy(random_stacks(5).to("meta")).shape == (5,)


@pytest.mark.parametrize("name", ["adam", "rmsprop"])
def test_a_gpus_optimizer_state_opens_on_a_cpu(name):
    network = nn.Linear(2, 2)
    optimizer = make_optimizer(name, network, 0.1, 1e-5)
    network(torch.ones(2)).sum().backward()
    optimizer.step()
    state = copy.deepcopy(optimizer.state_dict())
    state["param_groups"][0]["capturable"] = True
    optimizer.load_state_dict(state)
    optimizer.step()
    assert not optimizer.param_groups[0]["capturable"] and optimizer.state[network.bias]["step"] == 2


@on_a_gpu
@pytest.mark.parametrize("name", ["adam", "rmsprop"])
def test_captured_updates_equal_direct_ones(name):
    losses = []
    for wrap in (Captured, partial):
        torch.manual_seed(0)
        network = q_network().cuda()
        update = wrap(dqn_gaex.make_update(network, make_optimizer(name, network, 2.5e-4, 3e-3), True))
        losses.append(torch.stack([update(*(x.roll(i, 0) for x in dqn_batch("cuda"))).clone() for i in range(8)]))
    torch.testing.assert_close(*losses, rtol=1e-2, atol=1e-4)


def test_logs_reach_tensorboard_with_coverage(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    rows = train(dqn_gaex, tmp_path, f"--env-id MontezumaRevenge --total-timesteps 1900 {TINY_DQN} --train-every 400")
    tags = set(EventAccumulator(str(tmp_path)).Reload().Tags()["scalars"])
    assert {"charts/episodic_return", "charts/SPS", "bonus/scenes", "bonus/bonus_std", "coverage/rooms"} <= tags
    assert rows[-1]["rooms"] == "1" and int(rows[-1]["cells"]) > 10
    assert json.loads((tmp_path / "config.json").read_text())["env_id"] == "MontezumaRevenge"
