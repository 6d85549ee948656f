"""Run with BrowserGym's packages on the path. `flatten` compares its functions with ours."""

import itertools
import json
import sys

import gymnasium as gym

import rollout


def answer(obs):
    return f"send_msg_to_user({['Biology', 'Both'][obs['seed']]!r})"


def play(ray_address):
    config = {"imports": "browsergym.timewarp", "tasks": "timewarp.1", "seeds": 2, "output": None}
    episodes = rollout.run(
        config, {"policy": {"target": answer}, "browser": {"actors": 1}}, ray_address
    )
    print(json.dumps({each.seed: each.total_reward for each in episodes}))


def flatten(url):
    import browsergym.timewarp  # noqa: F401
    from browsergym.utils import obs as theirs

    assert "rollout/timewarp.1" in gym.registry
    with gym.make("rollout/openended", task_kwargs={"start_url": url}) as env:
        obs, _ = env.reset(seed=0)
    extras = obs["extra_element_properties"]
    shared = """with_visible with_clickable with_center_coords with_bounding_box_coords with_som
        filter_visible_only filter_with_bid_only filter_som_only coord_decimals
        hide_bid_if_invisible hide_all_bids""".split()
    own = {"skip_generic": False, "remove_redundant_static_text": False, "hide_all_children": True}
    compared = 0
    for pair in itertools.combinations([*shared, *own], 2):
        options = {name: own.get(name, 1) for name in pair}
        tree = obs["axtree_object"], extras
        assert rollout.flatten_axtree_to_str(*tree, **options) == theirs.flatten_axtree_to_str(
            *tree, **options
        ), pair
        if not own.keys() & pair:
            dom = rollout.flatten_dom_to_str(obs["dom_object"], extras, **options)
            assert dom == theirs.flatten_dom_to_str(obs["dom_object"], extras, **options), pair
            assert rollout.prune_html(dom) == theirs.prune_html(dom), pair
        compared += 1
    assert rollout.flatten_axtree_to_str(obs["axtree_object"]) == obs["axtree_txt"]
    print(compared)


if __name__ == "__main__":
    {"play": play, "flatten": flatten}[sys.argv[1]](sys.argv[2])
