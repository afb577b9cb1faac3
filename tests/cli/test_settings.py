from pathlib import Path

from fvtf.cli.plan import make_plan

EVENTS = Path("events.csv")


def test_options_win_over_set_and_set_over_the_file(tmp_path):
    (tmp_path / "a.toml").write_text(
        'seed = 1\nepochs = 1\neffort = "best"\nrecipe = { batch = 8, patience = 2 }\ndata.positive = ">1"'
    )
    changes = ["seed=2", "epochs=2", "recipe.batch=16", "data.positive=>2"]
    plan = make_plan(EVENTS, config=tmp_path / "a.toml", changes=changes, seed=0, positive=">3")
    assert plan.settings == {"seed": 0, "epochs": 2, "effort": "best", "recipe": {"batch": 16, "patience": 2}}
    assert plan.data["positive"] == ">3"


def test_values_are_toml_or_bare_text():
    changes = ["ids=false", "network.layers=[8, 4]", "recipe.l2=1e-3", "image_encoder=timm/resnet18.a1_in1k"]
    assert make_plan(EVENTS, changes=changes).settings == {
        "ids": False,
        "network": {"layers": [8, 4]},
        "recipe": {"l2": 0.001},
        "image_encoder": "timm/resnet18.a1_in1k",
    }


def test_column_names_and_rules_stay_text():
    changes = ["data.positive=1", "data.negative=!=1", "data.ignore=2020", "data.kinds.address.zip=categorical"]
    data = make_plan(EVENTS, changes=changes).data
    assert (data["positive"], data["negative"], data["ignore"]) == ("1", "!=1", ["2020"])
    assert data["kinds"] == {"address.zip": "categorical"}
