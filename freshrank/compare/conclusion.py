"""The results in words. Each sentence follows from a difference and its interval, whichever way it fell."""

from collections.abc import Sequence

from freshrank.compare.arms import NO_LONG_HISTORY
from freshrank.compare.bootstrap import Difference
from freshrank.compare.intervals import interval_text
from freshrank.compare.results import ArmResult, Finding, Results

_SEARCHES = ("sim-hard", "sim-soft", "eta-dot", "full-attention")
_VERBS = {"better": "beats", "worse": "loses to"}


def conclude(results: Results) -> list[Finding]:
    arms = results.arms

    def against_eta(*names: str) -> str:
        return _compare([(arm.name, arm.against_eta["auc"]) for arm in arms if arm.name in names], "ETA")

    long = [arm.against_eta["auc"] for arm in arms if arm.name == NO_LONG_HISTORY]
    matchers = [(matcher.name, matcher.against_mind) for matcher in results.matchers]
    answers = {
        "Which model ranks best?": _best(arms) + _per_user(arms),
        "Do fresh histories help?": _staleness(arms, "history"),
        "Do fresh weights help?": _staleness(arms, "weights"),
        "Does a fresh search index help?": _staleness(arms, "index"),
        "Does the long history help?": _helps(long) + against_eta(NO_LONG_HISTORY),
        "Does the kind of search matter?": against_eta(*_SEARCHES),
        "Which matcher finds most?": _compare(matchers, "fresh MIND", "recall"),
        "What could not be tested?": _untested(results),
    }
    return [Finding(question, answer) for question, answer in answers.items() if answer]


def notes(results: Results) -> list[str]:
    """What a reader must know to weigh the numbers."""
    settings, sampled = results.settings, results.sampled_share
    found = [
        f"The long history exceeds k = {settings['top_k']} in {results.long_share:.1%} of the examples.",
        "A difference whose 95% interval holds zero is a tie.",
    ]
    if results.simulated:
        found.insert(0, "The data are simulated: they show how the models behave, not what real users do.")
    if sampled >= 0.005:
        which = "The negatives" if sampled > 0.995 else f"{sampled:.0%} of the negatives"
        found.append(f"{which} are sampled, so AUC, log loss and calibration are against sampled ones.")
    if len(results.seeds) == 1:
        found.append("With one seed, intervals cover the choice of users but not the luck of training.")
    if sampled <= 0.995:
        found.append(
            "Per-user AUC and HIT@3 compare scores from different requests, so they count against an arm "
            "whose level for a user drifts with the latest actions. "
            f"pairwise_weight ({settings['pairwise_weight']:g} in every arm) offsets that drift."
        )
    if results.protocol != "online":
        found.append("The examples are the test set: the last tenth of the users, by their last engagement.")
    return found


def _best(arms: Sequence[ArmResult]) -> str:
    eta, *others = (arm for arm in arms if not arm.stale)
    best = max([eta, *others], key=lambda arm: arm.auc or 0)
    if not others:
        return f"Only ETA was run with everything fresh; its AUC is {eta.auc:.4f}."
    verdicts = {arm.name: gap.verdict for arm in others if (gap := arm.against_eta["auc"])}
    winners, ties = ([name for name, v in verdicts.items() if v == kind] for kind in ("better", "tie"))
    lead = f"{best.name} has the highest AUC of the fresh models, {best.auc:.4f}"
    if best is not eta:
        lead += f", against ETA's {eta.auc:.4f}"
    if winners:
        return f"{lead}. ETA loses to {_listed(winners)}."
    if ties:
        return f"{lead}, but there is no clear winner: ETA ties with {_listed(ties)}."
    return f"{lead}. " + ("It beats every other." if verdicts else "The users are too few for an interval.")


def _per_user(arms: Sequence[ArmResult]) -> str:
    gaps = {arm.name: arm.against_eta.get("user_auc") for arm in arms if not arm.stale}
    winners = [name for name, gap in gaps.items() if gap and gap.verdict == "better"]
    return f" In per-user AUC, ETA loses to {_listed(winners)}." if winners else ""


def _staleness(arms: Sequence[ArmResult], stale: str) -> str:
    """Each arm is judged against the same ranker with nothing stale."""
    gaps = [(arm, arm.against_fresh) for arm in arms if arm.stale == stale and arm.against_fresh]
    sentences = [
        f"Updating only every {interval_text(arm.interval or 0)} "
        f"{'costs' if gap.verdict == 'worse' else 'gains'} {abs(gap.value):.4f} AUC ({arm.name})."
        for arm, gap in gaps
        if gap.verdict != "tie"
    ]
    if ties := [arm.name for arm, gap in gaps if gap.verdict == "tie"]:
        sentences.append(f"Updating only at intervals ties with always fresh for {_listed(ties)}.")
    return _helps([gap for _, gap in gaps]) + " ".join(sentences)


def _helps(stale: Sequence[Difference | None]) -> str:
    """The short answer, from what doing without the thing did."""
    verdicts = {gap.verdict for gap in stale if gap}
    if not verdicts:
        return ""
    if "worse" in verdicts:
        return "Yes. " if len(verdicts) == 1 else "In some arms. "
    return "No. " if "better" in verdicts else "Not measurably. "


def _compare(gaps: Sequence[tuple[str, Difference | None]], other: str, metric: str = "AUC") -> str:
    known = [(name, gap) for name, gap in gaps if gap]
    sentences = [
        f"{name} {_VERBS[gap.verdict]} {other} by {abs(gap.value):.4f} {metric}."
        for name, gap in known
        if gap.verdict != "tie"
    ]
    if ties := [name for name, gap in known if gap.verdict == "tie"]:
        sentences.append(f"{_listed(ties)} {'each tie' if ties[1:] else 'ties'} with {other}.")
    return " ".join(sentences)


def _untested(results: Results) -> str:
    names: dict[str, list[str]] = {}
    for arm in results.not_applicable:
        names.setdefault(arm.reason, []).append(arm.name)
    return " ".join(f"{_listed(some)}: {reason}." for reason, some in names.items())


def _listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if names[1:] else names[0]
