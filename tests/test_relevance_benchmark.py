"""The relevance benchmark's measures, and the files that it reads."""

import re
import tomllib

import pytest

from benchmarks.relevance_trials import QUESTIONS, cisi_trial, ndcg, reciprocal_rank, success


@pytest.mark.parametrize(
    ("measure", "ranking", "score"),
    [
        (reciprocal_rank, "xyab", 1 / 3),
        (reciprocal_rank, "0123456789a", 0),
        (ndcg, "ba", 1),
        (ndcg, "xya", 0.3066),
        (ndcg, "", 0),
        (success, "1234a", 1),
        (success, "12345a", 0),
    ],
)
def test_a_ranking_is_scored(measure, ranking, score):
    assert measure(list(ranking), {"a", "b"}) == pytest.approx(score, abs=1e-4)


def test_cisi_gives_abstracts_and_the_judged_questions(tmp_path):
    (tmp_path / "CISI.ALL").write_text(
        ".I 1\n.T \nFog\nsignals\n.A\nKeeper\n.W\n  Horns carry\nfar.\n.X\n1\t5\t1\n"
    )
    (tmp_path / "CISI.QRY").write_text(".I 1\n.W\nWhich lamp?\n.I 2\n.W\nHow far (at sea)?\n")
    (tmp_path / "CISI.REL").write_text("  2   1\t0\t0.000000\n")
    trial = cisi_trial(tmp_path)
    assert [(one.title, one.text) for one in trial.documents] == [
        ("Fog signals", "Horns carry far.")
    ]
    assert trial.queries == [("How far at sea ?", {"1"})]


def test_every_question_and_error_has_answers():
    labelled = tomllib.loads(QUESTIONS.read_text())
    assert (len(labelled["question"]), len(labelled["error"])) == (60, 20)
    for one in labelled["question"] + labelled["error"]:
        assert one["answers"]
        for page in one["answers"]:
            assert re.fullmatch(r"twisted-(python|web)/\d{4}-\w+/\d+\.html", page)
