"""The bonus reaches the learner, and the score that is logged is that of the game."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit
from sb3_contrib import ARS, QRDQN, TRPO, MaskablePPO
from stable_baselines3 import DQN, PPO, SAC, HerReplayBuffer
from stable_baselines3.common.atari_wrappers import ClipRewardEnv
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecMonitor, VecNormalize

import gaex
from gaex.sb3 import VecBonus
from toys import Recorder

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def car(env_id="MountainCar-v0"):
    return gym.make(env_id, max_episode_steps=20)


def paid(env):
    return gaex.ConstantBonus(env, beta=0.25)


def vec_paid(venv):
    return VecBonus(venv, "constant", beta=0.25)


class Rebuilding(gym.Wrapper):
    def step(self, action):
        *outcome, info = self.env.step(action)
        return *outcome, {**info, "mine": 1}


ROUTES = {
    "one env": lambda: paid(car()),
    "two bonuses": lambda: gaex.ConstantBonus(gaex.ConstantBonus(car(), beta=0.5), beta=-0.25),
    "a Monitor inside": lambda: paid(Monitor(car())),
    "a Monitor outside": lambda: Monitor(paid(car())),
    "Gymnasium's counter outside": lambda: RecordEpisodeStatistics(paid(car())),
    "a new info outside": lambda: Rebuilding(paid(car())),
    "a time limit outside": lambda: TimeLimit(paid(gym.make("MountainCar-v0")), 20),
    "make_vec_env": lambda: make_vec_env(lambda: paid(car()), 2),
    "VecMonitor around single wrappers": lambda: VecMonitor(DummyVecEnv([lambda: paid(car())])),
    "VecBonus": lambda: vec_paid(DummyVecEnv([car] * 2)),
    "VecBonus on a Monitor": lambda: vec_paid(make_vec_env(car, 2)),
    "VecMonitor outside": lambda: VecMonitor(vec_paid(DummyVecEnv([car] * 2))),
    "VecNormalize outside": lambda: VecNormalize(vec_paid(make_vec_env(car))),
    "VecNormalize inside": lambda: vec_paid(VecNormalize(make_vec_env(car))),
    "VecNormalize deep inside": lambda: vec_paid(VecMonitor(VecNormalize(DummyVecEnv([car])))),
}


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_stores_the_bonus_and_shows_the_true_score(route):
    model = DQN("MlpPolicy", ROUTES[route](), buffer_size=200, learning_starts=1000, seed=0).learn(100)
    assert (model.replay_buffer.rewards[:50] == -0.75).all()
    assert {(game["r"], game["l"]) for game in model.ep_info_buffer} == {(-20, 20)}
    assert evaluate_policy(model, ROUTES[route](), 2) == evaluate_policy(model, model.get_env(), 2) == (-20, 0)


@pytest.mark.parametrize(
    ("learner", "options"),
    [
        (PPO, {"n_steps": 64, "n_epochs": 1, "gamma": 0}),
        (TRPO, {"n_steps": 64, "gamma": 0}),
        (QRDQN, {"buffer_size": 100}),
        (DQN, {"buffer_size": 100, "n_steps": 3}),
        (
            DQN,
            {
                "buffer_size": 100,
                "optimize_memory_usage": True,
                "replay_buffer_kwargs": {"handle_timeout_termination": 0},
            },
        ),
    ],
)
@pytest.mark.parametrize("route", ["one env", "VecBonus"])
def test_other_learners_and_buffers(learner, options, route):
    model = learner("MlpPolicy", ROUTES[route](), seed=0, **options).learn(64)
    buffer = model.rollout_buffer if "gamma" in options else model.replay_buffer
    assert (buffer.rewards[:30] == -0.75).all() and {game["r"] for game in model.ep_info_buffer} == {-20}


def test_action_masks_pass_through():
    class Masked(gym.Wrapper):
        def action_masks(self):
            return np.array([False, False, True])

    model = MaskablePPO("MlpPolicy", vec_paid(DummyVecEnv([lambda: Masked(car())])), n_steps=64, gamma=0).learn(64)
    assert (model.rollout_buffer.actions == 2).all() and (model.rollout_buffer.rewards == -0.75).all()


@pytest.mark.parametrize("route", ["one env", "VecBonus"])
def test_a_learner_of_scores_is_refused(route):
    with pytest.raises(gaex.InputError, match="ARS learns from the logged score"):
        ARS("LinearPolicy", ROUTES[route]()).learn(10)


def test_sign_clipping_outside_the_bonus_is_refused():
    with pytest.raises(gaex.InputError, match="ClipRewardEnv"):
        make_vec_env(lambda: paid(car()), wrapper_class=ClipRewardEnv).reset()
    inside = paid(ClipRewardEnv(car()))
    inside.reset()
    assert inside.step(0)[1] == -0.75


class Reach(gym.Env):
    action_space = gym.spaces.Box(-1, 1, (1,))
    observation_space = gym.spaces.Dict(dict.fromkeys(("observation", "achieved_goal", "desired_goal"), action_space))

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.t += 1
        return self.observation_space.sample(), -1.0, False, self.t == 5, {}

    def compute_reward(self, achieved, desired, infos):
        return -np.ones(np.shape(achieved)[:-1])


@pytest.mark.parametrize(
    "make",
    [
        lambda: paid(Reach()),
        lambda: vec_paid(DummyVecEnv([Reach])),
        lambda: VecBonus(DummyVecEnv([lambda: gaex.ConstantBonus(Reach(), beta=0.5)]), "constant", beta=-0.25),
    ],
)
def test_hindsight_replay_keeps_the_bonus_or_is_refused(make):
    def sampled(**options):
        her = {"replay_buffer_class": HerReplayBuffer, "replay_buffer_kwargs": options, "buffer_size": 100}
        return SAC("MultiInputPolicy", make(), **her).learn(20).replay_buffer.sample(32).rewards

    assert (sampled(copy_info_dict=True) == -0.75).all()
    with pytest.raises(gaex.InputError, match="copy_info_dict"):
        sampled()


@pytest.mark.parametrize("route", ["VecNormalize outside", "VecNormalize inside"])
def test_an_evaluation_environment_needs_no_bonus(route):
    training, held_out = ROUTES[route](), VecNormalize(make_vec_env(car), training=False)
    callback = EvalCallback(held_out, n_eval_episodes=1, eval_freq=64, verbose=0)
    PPO("MlpPolicy", training, n_steps=64, n_epochs=1).learn(64, callback=callback)
    assert callback.last_mean_reward == -20 and held_out.obs_rms.count > 60 and training.bonus.beta == 0.25


class Dice:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def predict(self, observations, **_):
        return self.rng.integers(6, size=len(observations)), None


def invaders(**options):
    return gaex.make_atari("SpaceInvaders", **options)


def game_scores(venv):
    venv.seed(0)
    return evaluate_policy(Dice(), venv, 1, return_episode_rewards=True)


@pytest.fixture(scope="module")
def whole_game():
    env, dice = invaders(episodic_life=False, clip_rewards=False), Dice()
    env.reset(seed=0)
    steps = [env.step(dice.predict([0])[0][0])]
    while not steps[-1][2]:
        steps.append(env.step(dice.predict([0])[0][0]))
    return [sum(step[1] for step in steps)], [len(steps)]


@pytest.mark.parametrize(
    "make",
    [
        lambda: DummyVecEnv([invaders]),
        lambda: make_vec_env(invaders),
        lambda: SubprocVecEnv([lambda: Monitor(invaders())], "fork"),
        lambda: DummyVecEnv([lambda: gaex.GAEXBonus(gaex.AbstractState(Monitor(invaders())))]),
        lambda: VecMonitor(VecBonus(DummyVecEnv([invaders]))),
        lambda: make_vec_env(lambda: RecordEpisodeStatistics(gaex.GAEXBonus(gaex.AbstractState(invaders())))),
    ],
)
def test_atari_is_scored_by_whole_unclipped_games(whole_game, make):
    venv = make()
    assert game_scores(venv) == whole_game and whole_game[0][0] > 50
    venv.close()


def test_a_time_limit_outside_atari_reports_the_cut_game():
    env = TimeLimit(invaders(), 150)
    env.reset(seed=0)
    infos = [env.step(1)[4] for _ in range(150)]
    assert [info["episode"] for info in infos if "episode" in info] == [{"r": infos[-1]["true_score"], "l": 150}]
    assert infos[-1]["true_score"] > 0


@pytest.mark.parametrize("inside", [None, gaex.AbstractState])
def test_the_usual_atari_recipe_gets_motion_features_and_true_scores(inside):
    import ale_py  # noqa: F401  (registers the games)

    def recipe():
        return VecFrameStack(make_atari_env("SpaceInvadersNoFrameskip-v4"), 4)

    games = recipe()
    if inside:
        games.venv.envs[0] = inside(games.venv.envs[0])
    venv = VecBonus(games, Recorder(148))
    venv.reset()
    stacks = [venv.step(np.array([2]))[0] for _ in range(8)]
    features = np.array(venv.bonus.rows, np.float32)
    np.testing.assert_array_equal(features[-1], gaex.abstract_state(stacks[-1][0].transpose(2, 0, 1)))
    assert 0 < np.abs(features[:, 64:]).max() < 1  # padding with zeros would look like a burst of motion
    assert game_scores(VecMonitor(VecBonus(recipe()))) == game_scores(recipe())


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_the_true_score_has_one_key_in_vector_wrappers(mode):
    envs = gaex.vector.ConstantBonus(SyncVectorEnv([car] * 2, autoreset_mode=mode))
    envs.reset(seed=0)
    infos = [envs.step(np.ones(2, int))[4] for _ in range(20)]
    if mode == AutoresetMode.DISABLED:
        envs.reset(options={"reset_mask": np.ones(2, bool)})
    elif mode == AutoresetMode.NEXT_STEP:
        envs.step(np.ones(2, int))
    infos.append(envs.step(np.ones(2, int))[4])
    assert [info["true_score"][1] for info in infos] == [*range(-1, -21, -1), -1]


def test_the_true_score_of_vector_atari_is_unclipped():
    envs = gaex.vector.GAEXBonus(gaex.vector.AbstractState(gaex.vector.make_atari("SpaceInvaders", max_frames=800)))
    info = envs.reset(seed=0)[1]
    while "episode" not in info.get("final_info", ()):
        info = envs.step(np.ones(1, int))[4]
    assert info["true_score"][0] == info["final_info"]["true_score"][0] == info["final_info"]["episode"]["r"][0] >= 5
    assert envs.step(np.ones(1, int))[4]["true_score"][0] == 0


@pytest.mark.parametrize("kind", [SyncVectorEnv, DummyVecEnv])
def test_wrappers_inside_one_vector_environment_share_a_core(kind):
    def make(seed, beta):
        return gaex.GAEXBonus(car(), seed=seed, beta=beta)

    factories = [partial(make, 0, 1), partial(make, 1, 1), partial(make, 2, 5)]
    first, second, other = (env.bonus for env in kind(factories).envs)
    assert first is second and other.beta == 5 and kind(factories).envs[0].bonus is not first


def test_private_copies_in_worker_processes_are_refused(capfd):
    with pytest.raises(gaex.InputError, match="private copy"):
        AsyncVectorEnv([lambda: gaex.GAEXBonus(car())] * 2)
    core = gaex.GAEX(2)
    with pytest.raises(gaex.InputError, match="private copy"):
        AsyncVectorEnv([lambda: gaex.AddBonus(car(), core)] * 2).reset()
    with pytest.raises((EOFError, ConnectionError)):
        SubprocVecEnv([lambda: gaex.GAEXBonus(car())], "fork")
    assert "gaex.sb3.VecBonus" in capfd.readouterr().err
    frozen = AsyncVectorEnv([lambda: gaex.AddBonus(car(), core, frozen=True)] * 2)
    assert frozen.reset()[0].shape == (2, 2)
    frozen.close()


@pytest.mark.parametrize("name", ["DictInfoToList", "NumpyToTorch"])
def test_wrappers_that_change_a_steps_form_go_outside(name):
    if name == "NumpyToTorch":
        pytest.importorskip("array_api_compat")
    wrap, envs = getattr(gym.wrappers.vector, name), SyncVectorEnv([car] * 2)
    with pytest.raises(gaex.InputError, match=rf"{name}\(GAEXBonus\(envs\)\)"):
        gaex.vector.GAEXBonus(wrap(envs))
    assert len(wrap(gaex.vector.GAEXBonus(envs)).reset()[0]) == 2
