"""The page as a browser shows it."""

from routetune.files import write_json
from tests.report.studies import (
    INDICES,
    PAGE,
    choice,
    mixed,
    policy,
    prepared,
    study,
    sweep,
    trial,
    trial_file,
)

HOSTILE = "</script><img/src=x/onerror=alert(1)>\"'<!--{{7*7}}&amp;é"


def test_it_opens_with_the_verdict_and_then_shows_the_evidence(show):
    operators = [choice("operator", kind, operator="Conv") for kind in ("int8", "keep", "int8")]
    write_json(trial_file("model", 3), {"log_tail": "its last words"})
    shapes = [{"shape": "1x8", "weight": 1, "baseline_ms": 10, "best_ms": 8, "speedup": 1.25}]
    parts = choice("part", "keep"), choice("part", "fp16", operators)
    page = show(mixed(policy=policy(*parts), shapes=shapes))
    assert page.texts("h1") == [
        "model on trtexec: 1.25x faster than the default route (95% interval 1.23 to 1.27)."
    ]
    assert page.texts(".accuracy dd") == ["0.002", "Within the limit of 0.01"]
    assert page.texts("h2") == [
        *("What was measured", "Load the engine", "By shape", "The knobs that mattered"),
        "Best time against builds",
        *("The finalists, timed again", "Speed against accuracy loss", "Precision by part"),
        *("Failures by cause", "Trials", "Environment"),
    ]
    assert page.texts(".shapes td") == ["1x8", "1", "10", "8", "1.25x"]
    assert page.texts(".knobs .n") == ["-20.0%", "+20.0%"]
    assert page.texts(".finalists .n") == ["8 ms", "10 ms"]
    assert page.texts(".parts > div > span") == ["Part 1 the rest in fp16"]
    assert page.texts(".precision .legend span") == ["int8 (2)", "keep (1)"]
    assert page.texts(".causes pre")[1] == "Trial 3: crashed its last words"
    assert page.texts(".notice") == []
    heights = dict(page.each(".progress circle", "[node.classList[0], node.cy.baseVal.value]"))
    assert sorted(heights, key=heights.get) == ["ok", "default", "winner", "inaccurate", "one"]


def test_the_table_sorts_and_filters(show):
    page = show(mixed())
    assert page.texts(INDICES) == list("105243")
    page.click(".trials th:nth-child(4) button")
    assert page.texts(INDICES) == list("421053")
    page.click(".trials th:nth-child(4) button")
    assert page.texts(INDICES) == list("501243")  # one with no time stays last
    page.type(".trials input", "FAR -b=")
    assert page.texts(INDICES) == ["2"]
    page.type(".trials input", "nothing")
    assert page.texts(".trials output") == ["No trial matches"]


def test_ten_thousand_trials_make_a_small_document_that_reaches_them_all(show):
    page = show(sweep(10_000))
    assert PAGE.stat().st_size < 4e6
    assert page.run("document.querySelectorAll('*').length") < 8000
    page.click(".trials th:first-child")
    page.click(".trials th:first-child")
    assert page.texts(INDICES)[0] == "9999"
    page.click("[name=next]")
    assert page.texts(".trials output") == ["16 to 30 of 10,000"]
    assert page.texts(INDICES)[0] == "9984"
    assert page.texts(".knobs .chip")[0] == "-optimizer:switch_13=on"
    assert page.texts(".cause")[0] == "no tactic at …"


def test_names_stay_text(show):
    changes = {f"-{HOSTILE}": HOSTILE}
    trials = [trial({}, 10, loss=0.0), trial(changes, 5, loss=0.001)]
    trials.append(trial({"-b": HOSTILE}, status="failed", reason=HOSTILE + "\udc80"))
    write_json(trial_file("model", 2), {"log_tail": HOSTILE})
    operator = choice("operator", HOSTILE, operator=HOSTILE, output=HOSTILE, knob=HOSTILE)
    shape = {"shape": HOSTILE, "weight": 1, "baseline_ms": 10, "best_ms": 5, "speedup": 2}
    named = {"environment": {"device": HOSTILE}, "engine": HOSTILE, "shapes": [shape]}
    prepared("model", {HOSTILE: [1]}, model=HOSTILE, inputs=[HOSTILE])
    page = show(
        study(trials, policy=policy(choice("part", "keep", [operator])), **named),
        mixed(HOSTILE),
        failures=[{"name": f"{HOSTILE}2", "error": HOSTILE}],
    )
    assert page.texts("img, [onerror]") == []
    for place in (
        *(".comparison a", ".study > summary", ".notice b", ".notice pre", ".device", ".shapes"),
        *(
            ".route",
            ".knobs",
            "circle title",
            ".parts",
            ".low",
            ".cause",
            ".causes pre",
            ".changes",
        ),
        *(".trials small", ".environment", ".subject dd", ".inputs", ".comparison small"),
    ):
        assert any(HOSTILE in text for text in page.texts(place)), place


def test_several_studies_are_compared_first(show):
    so_far = {"route": "-a=on", "changes": {"-a": "on"}, "time_ms": 7, "engine": "engine.plan"}
    stopped = {"confirmation": None, "unfinished": "the run was interrupted", "best_so_far": so_far}
    alone = [trial({}, 10)]
    page = show(
        mixed("small"),
        study([*alone, trial({"-a": "on"}, 5)], "large"),
        study([*alone, trial({"-a": "on"}, 11)], "tuned"),
        study(alone, "plain", mode="baseline"),
        study(alone, "applied", mode="normal", policy="gone.json", fixed={"-a": "on"}),
        study(alone, "stopped", **stopped),
        study(alone, "broken", **stopped),
        failures=[{"name": "broken", "error": "no disk"}, {"name": "lost", "error": "no file"}],
        width=390,
    )
    assert page.texts("h1") == [
        "2 of 8 studies found a faster route, by 1.25x to 2.00x. 2 failed. 1 stopped early."
    ]
    assert page.texts("main > .notice") == ["broken failed.no disk", "lost failed.no file"]
    speedups = ["1.25x", "2.00x", "1.00x", *"————"]
    assert page.texts(".comparison td b") == page.texts(".speedup dt + dd") == speedups
    assert "the default route is the best" in page.texts("#study-tuned > summary")[0]
    assert "Nothing is proven" in page.texts("#study-stopped .notice")[0]
    assert page.texts("#study-plain .accuracy dd")[0] == "Not checked"
    assert page.texts("#study-applied .route") == ["The policy's route -a=on"]
    assert page.run("document.documentElement.scrollWidth <= innerWidth")
    page.click(".comparison a[href$=tuned]")
    assert page.each(".study[open]", "node.id") == ["study-small", "study-tuned"]


def test_it_warns_of_a_disturbed_verdict(show):
    disturbed = mixed(baseline_ms=20)
    disturbed["study"]["confirmation"] |= {"other_processes": 2, "throttled_samples": 1}
    disturbed["study"]["confirmation"]["race_ms"] = {"crashed": [], "not reached": [9]}
    page = show(disturbed)
    assert page.texts(".notice b") == [
        *("The device was shared:", "The device's speed was not steady:", "The device throttled:")
    ]
    assert page.texts(".finalists td:first-child")[0] == "not reached"


def test_rare_causes_are_counted_but_not_listed(show):
    failed = [trial({"-n": str(n)}, status="failed", reason=f"status {n // 2}") for n in range(43)]
    page = show(study([trial({}, 10), *failed]))
    assert len(page.texts(".cause")) == 20
    assert page.texts(".causes .note") == ["The table below has 3 more trials with a rarer cause."]
