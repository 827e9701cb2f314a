"""From the findings to the verdict, and from the verdict to plain sentences. It fits nothing."""

from collections.abc import Collection
from dataclasses import dataclass
from statistics import median

from pynn.comparison.control import Copies, edge_control, gain_control
from pynn.comparison.edge import Edges
from pynn.comparison.evidence import FEWEST_STRETCHES, Tests, doubted
from pynn.comparison.schema import (
    Control,
    ModelScore,
    Outcome,
    Statistics,
    Suspicion,
    TestScore,
    Verdict,
)

ZIGZAG_CAVEAT = (
    'Under ZigZag labels this test has little power, so "not detected" is not "no edge". '
    "For a sharper test, use --label return."
)
PROFIT_CAVEAT = "Skill is not profit: see below what trading would have earned."
COSTS_CAVEAT = "Skill is not profit: --label return shows what trading would have earned."
COPIED_OPENS_CAVEAT = (
    " Each open here repeats the close before it. If that price was not on offer, try --delay 2."
)


@dataclass(frozen=True)
class Findings:
    label: str
    models: dict[str, ModelScore]
    scores: dict[str, TestScore]
    """Best first."""
    tests: Tests
    edges: Edges | None
    """For a claim about prices."""
    suspicions: list[Suspicion]
    trust: Collection[str]
    outside: tuple[str, ...]
    """The input columns that coin flips leave as they were."""
    traded: bool
    copied_opens: bool

    def of_kind(self, *kinds: str) -> list[str]:
        return [name for name in self.scores if self.models[name]["kind"] in kinds]

    @property
    def learners(self) -> list[str]:
        return self.of_kind("ridge", "network", "rival")

    @property
    def doubts(self) -> list[Suspicion]:
        return doubted(self.suspicions, self.trust)

    @property
    def voided(self) -> bool:
        """An indicator of the real prices foretells the real ZigZag, and not a copy's."""
        return self.label == "zigzag" and bool(self.outside)

    @property
    def claims(self) -> list[str]:
        """The models that show skill, best first, unless the audit or copies say otherwise."""
        if not self.tests.enough or self.voided:
            return []
        if self.edges is None:
            return self.tests.above_naive
        if self.label == "zigzag":
            return [name for name in self.tests.above_naive if name in self.edges.significant]
        return [name for name in self.learners if name in self.edges.significant]


def control_of(findings: Findings, copies: Copies | None) -> Control | None:
    """The control that decides, so that its figure cannot disagree with the verdict."""
    edges, scores = findings.edges, findings.scores
    if edges is None:
        return None
    if copies is not None and not findings.voided:
        model = (findings.claims or findings.learners)[0]
        control = gain_control(model, scores[model]["gain"], copies)
        if findings.claims or (copies.gains and control["score"] <= control["threshold"]):
            return control
    model = (findings.claims or edges.ranking)[0]
    return edge_control(model, scores[model]["gain"], edges, copies)


def free_accuracy(findings: Findings, control: Control | None) -> tuple[float, str]:
    """The share of right directions that takes no skill, and what earns it."""
    if control and control["ridge_accuracies"]:
        return median(control["ridge_accuracies"]), "ridge on coin-flipped prices"
    name = max(findings.of_kind("baseline")[::-1], key=lambda n: findings.scores[n]["accuracy"])
    return findings.scores[name]["accuracy"], f"the {name} baseline"


def decide(findings: Findings, statistics: Statistics, control: Control | None) -> Verdict:
    tests, claims, doubts = findings.tests, findings.claims, findings.doubts
    passed = bool(claims) and (control is None or control["passed"])
    outcome: Outcome = "skill" if passed else "no skill detected"
    if doubts or not tests.enough:
        outcome = "suspect data" if doubts else "too little data"
    skill, networks = outcome == "skill", findings.of_kind("network")
    # A claim about prices rests on its edge, which the first two baselines do not have.
    others = list(tests.beating)[2:] if findings.edges and findings.label != "position" else None
    above_all = [n for n in claims if all(n in tests.beating[b] for b in others or tests.beating)]
    above_all = [] if doubts else above_all
    verdict: Verdict = {
        "outcome": outcome,
        "skill": skill,
        "suspicions": doubts,
        "trusted": [each for each in findings.suspicions if each not in doubts],
        "best": next(iter(findings.scores)),
        "best_network": networks[0] if networks else None,
        "winner": next(name for name in findings.learners if name in claims or not skill),
        "skilled": claims if skill else [],
        "indistinguishable": tests.indistinguishable,
        "beats_baselines": any(name in networks for name in above_all),
        "beats_control": skill if control else None,
        "better_than_constant_and_persistence": tests.above_naive,
        "better_than_every_baseline": above_all,
        "overfit": [name for name, model in findings.models.items() if model.get("overfits")],
        "diverged": [name for name, model in findings.models.items() if not model["test"]],
        "heading": outcome.capitalize(),
        "reason": "",
        "sentences": [],
        "text": "",
        "caveat": _caveat(findings, outcome),
    }
    reason = _reason(findings, verdict, statistics, control)
    keeps_case = reason.split()[0].rstrip(",") in findings.models
    verdict["reason"] = reason if keeps_case else reason[0].upper() + reason[1:]
    verdict["sentences"] = [f"{verdict['heading']}: {reason}", _ranking(findings, verdict)]
    if any(model["kind"] == "network" for model in findings.models.values()):
        verdict["sentences"].append(_learning(verdict, networks))
    verdict["text"] = " ".join(verdict["sentences"])
    return verdict


def _caveat(findings: Findings, outcome: Outcome) -> str | None:
    if outcome == "suspect data":
        first, *others = findings.doubts
        names = dict.fromkeys(each["column"] or each["cause"] for each in (first, *others))
        also = "".join(f"Also, {each['evidence']}. " for each in others[:3])
        quoted = _listed([*map(repr, names)])
        return f"{also}Mend the data or, if you vouch for it, give --trust with {quoted}."
    if outcome == "skill" and findings.edges:
        caveat = PROFIT_CAVEAT if findings.traded else COSTS_CAVEAT
        return caveat + COPIED_OPENS_CAVEAT * findings.copied_opens
    return ZIGZAG_CAVEAT if findings.label == "zigzag" else None


def _reason(
    findings: Findings, verdict: Verdict, statistics: Statistics, control: Control | None
) -> str:
    above = findings.tests.above_naive
    first, second = list(findings.tests.beating)[:2]
    naive = f"the {first} and {second} baselines"
    if verdict["outcome"] == "suspect data":
        return f"{findings.doubts[0]['evidence']}."
    if verdict["outcome"] == "too little data":
        return (
            f"a verdict needs {FEWEST_STRETCHES} independent {statistics['stretch']} in the test "
            f"period, and this one has {statistics['stretches']}."
        )
    if findings.voided:
        return (
            "ZigZag labels can be foretold from past prices alone, and the control that allows for "
            f"this cannot copy {_listed([*map(repr, findings.outside[:5])])}."
        )
    if control is None:
        if above:
            seasonal = findings.tests.beating.get("seasonal")
            if seasonal is None:
                return f"{_who(above, 'beat')} {naive}."
            also = [name for name in above if name in seasonal] or ["none"]
            if also == above:
                return f"{_who(above, 'beat')} the {first}, {second} and seasonal baselines."
            return f"{_who(above, 'beat')} {naive}, and {_who(also, 'beat')} the seasonal one."
        if both := set(findings.tests.beating[first]) & set(findings.tests.beating[second]):
            return f"{min(both)} beats {naive}, but not the target's own drift."
        return f"no model beats both the {first} and the {second} baseline."
    name, copies = control["model"], f"{control['copies']:,} coin-flipped copies of these prices"
    if control["statistic"] == "gain":
        return _against_copies(findings, control, naive, copies)
    figures = f"an edge of {control['score']:.1f}, where {control['threshold']:.1f} is needed"
    if verdict["skill"]:
        return (
            f"from the first price that could be traded, {name} beats the control of {copies} "
            f"({figures}; p = {control['p_value']:.2g})."
        )
    if control["passed"]:  # only ZigZag labels ask for more
        return f"{name} has {figures}, but on the labels themselves it does not beat {naive}."
    opening = f"{_who(above, 'beat')} {naive}, but " if above else ""
    return (
        f"{opening}from the first price that could be traded, no model beats the control of "
        f"{copies} (at best, {name} has {figures})."
    )


def _against_copies(findings: Findings, control: Control, naive: str, copies: str) -> str:
    name = control["model"]
    if control["passed"]:
        return (
            f"{name} beats {naive}, and the control of {copies} (p = {control['p_value']:.2g}); "
            "its edge holds from the first price that could be traded."
        )
    if name not in findings.tests.above_naive:
        return f"no model beats both {naive}."
    if not control["matched"] or not control["ridge_accuracies"]:
        return f"{name} beats {naive}, but too few copies of these prices have enough ZigZag legs."
    at_least = not control["p_value_is_exact"] and control["matched"] < control["copies"]
    return (
        f"{name} beats {naive}, but {'at least ' * at_least}{control['matched']} of {copies}, with "
        f"nothing in them to predict, score as well (it gets "
        f"{findings.scores[name]['accuracy']:.0%} of directions right, against "
        f"{median(control['ridge_accuracies']):.0%} for ridge on the copies)."
    )


def _ranking(findings: Findings, verdict: Verdict) -> str:
    best = verdict["best"]
    if not findings.tests.enough:
        return f"The best score goes to {best}, but the order of the models may be luck."
    tied = [name for name in verdict["indistinguishable"] if name != best]
    standing = f"which cannot be told apart from {_listed(tied)}" if tied else "clear of the rest"
    measure = "highest Sharpe ratio" if findings.label == "position" else "lowest error"
    if verdict["outcome"] == "suspect data":
        return f"The {measure} is that of {best}, but no score here can be taken at face value."
    winners = verdict["better_than_every_baseline"]
    nobody = "no network or rival" if findings.of_kind("rival") else "no network"
    return (
        f"The {measure} is that of {best}, {standing}; "
        f"{_who(winners or [nobody], 'beat')} every baseline, ridge included."
    )


def _learning(verdict: Verdict, networks: list[str]) -> str:
    overfit, diverged = verdict["overfit"], verdict["diverged"]
    if not networks:
        return "Every network diverged."
    if len(overfit) == len(networks) > 1 and not diverged:
        overfit = ["every network"]
    opening = f"In training, {_who(overfit or ['no network'], 'overfit')}"
    return opening + (f"; {_listed(diverged)} diverged, and went unscored." if diverged else ".")


def _who(names: list[str], verb: str) -> str:
    return f"{_listed(names)} {verb}{'s' if len(names) == 1 else ''}"


def _listed(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
