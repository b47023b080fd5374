import numpy as np
import pandas as pd
import pytest
import sklearn
from imblearn import pipeline as peer
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.preprocessing import StandardScaler, TargetEncoder

import steelyard as sy
from tests.sampling.samplers import blobs

X, Y = blobs([150, 30])
X = X * 50 + 300
WEIGHTS = np.random.default_rng(0).random(len(Y))


class Spy(BaseEstimator):
    def fit(self, X, y, sample_weight=None, X_val=None):
        self.given_ = X, y, sample_weight, X_val
        return self


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def test_a_target_encoder_at_the_end_does_not_leak_the_label():
    frame = pd.DataFrame({"code": np.arange(len(Y)) % 170})
    encoded = make_column_transformer((sy.make_pipeline(TargetEncoder()), ["code"]))
    assert abs(np.corrcoef(encoded.fit_transform(frame, Y)[:, 0], Y)[0, 1]) < 0.3


def test_fit_transform_gives_the_resampled_rows():
    steps = sy.SMOTE(random_state=0), StandardScaler()
    ours, theirs = (it.make_pipeline(*steps).fit_transform(X, Y) for it in (sy, peer))
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize("inner", [sy.make_pipeline, peer.make_pipeline])
@pytest.mark.parametrize("nesting", ["ends in sampler", "starts with sampler", "last", "deep"])
def test_nested_pipelines_act_as_flat_ones(nesting, inner, cached, tmp_path):
    scale, sample, model = StandardScaler(), sy.SMOTE(random_state=0), LogisticRegression()
    steps = {
        "ends in sampler": [inner(scale, sample), model],
        "starts with sampler": [scale, inner(sample, "passthrough"), model],
        "last": [scale, inner(sample, model)],
        "deep": [inner(sy.make_pipeline(inner(scale), sample)), model],
    }[nesting]
    nested = sy.make_pipeline(*steps, memory=str(tmp_path) if cached else None)
    flat = clone(sy.make_pipeline(scale, sample, model))
    np.testing.assert_allclose(
        nested.fit(X, Y, sample_weight=WEIGHTS).predict_proba(X),
        flat.fit(X, Y, sample_weight=WEIGHTS).predict_proba(X),
    )


def test_verbose_prints_as_the_peer_does(capsys):
    printed = []
    for module in (sy, peer):
        module.make_pipeline(sy.RandomUnderSampler(), Spy(), verbose=True).fit(X, Y)
        printed.append([line[:-8] for line in capsys.readouterr().out.splitlines()])
    assert printed[0] == printed[1] != []


@pytest.mark.usefixtures("routing")
def test_routed_weights_follow_their_rows_and_a_validation_set_is_only_transformed():
    scale = StandardScaler().set_fit_request(sample_weight=False)
    spy, sample = Spy().set_fit_request(sample_weight="w", X_val=True), sy.SMOTE()
    model = sy.make_pipeline(sy.make_pipeline(scale, sample), spy, transform_input=["X_val"])
    _, _, weights, X_val = model.fit(X, Y, w=WEIGHTS, X_val=X)[-1].given_
    np.testing.assert_array_equal(weights, WEIGHTS[sample.provenance_.parent])
    np.testing.assert_allclose(X_val, StandardScaler().fit_transform(X))


@pytest.mark.usefixtures("routing")
def test_groups_and_weights_are_routed_through_cross_validation():
    last = LogisticRegression().set_fit_request(sample_weight=True)
    model = sy.make_pipeline(sy.SMOTE(random_state=0), last)
    options = {
        "cv": GroupKFold(2),
        "params": {"groups": np.arange(180) // 9, "sample_weight": WEIGHTS},
    }
    ours, theirs = (
        cross_validate(
            model, X / 50, Y, scoring=it.set_score_request(sample_weight=True), **options
        )
        for it in (sy.scorer("f1"), sklearn.metrics.get_scorer("f1"))
    )
    np.testing.assert_allclose(ours["test_score"], theirs["test_score"])


def test_a_weighted_search_weighs_the_pipeline_s_own_score():
    found = [
        GridSearchCV(model, {}, cv=2).fit(X / 50, Y, sample_weight=WEIGHTS).best_score_
        for model in (sy.make_pipeline(LogisticRegression()), LogisticRegression())
    ]
    assert found[0] == found[1]


def test_steps_that_cannot_work_are_named():
    with pytest.raises(TypeError, match="'spy' must have either"):
        sy.make_pipeline(Spy(), LogisticRegression()).fit(X, Y)
    with pytest.raises(sy.InputError, match="names no step"):
        sy.make_pipeline(Spy()).fit(X, Y, other__sample_weight=WEIGHTS)
    with pytest.raises(sy.InputError, match="sampler="):
        sy.ResampledClassifier(sy.make_pipeline(sy.SMOTE(), LogisticRegression())).fit(X, Y)
