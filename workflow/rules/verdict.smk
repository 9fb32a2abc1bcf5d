rule verdict:
    """Times the finalists and the default route against each other again, and picks the engine."""
    input:
        flow.last_plan,
    output:
        f"{SEARCH}/verdict.json",
        directory(f"{SEARCH}/engine"),
    log:
        f"{LOGS}/{{identity}}/verdict.log",
    conda:
        ENVIRONMENT
    threads: flow.threads
    resources:
        **flow.device,
    shell:
        step("verdict")


# Outside .runs/, a file may be the user's. `update` keeps Snakemake from deleting it, and the step
# replaces it only if routetune wrote it.


rule publish:
    """Copies the engine to best/. Each study waits for its own checkpoints here, and no other's."""
    input:
        flow.whole_search,
    output:
        update("results/{study}/best/manifest.json"),
        f"{RUN}/published.json",
    log:
        f"{LOGS}/publish.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step("publish")


rule contest:
    """Times the winners of several back ends against each other, and names one."""
    input:
        flow.entrants,
    output:
        f"{RUN}/contest.json",
    log:
        f"{LOGS}/contest.log",
    conda:
        ENVIRONMENT
    threads: flow.threads
    resources:
        **flow.device,
    shell:
        step("contest")


rule gather:
    """Writes the report, the summary and the table of trials, over all studies."""
    input:
        flow.all_published,
    output:
        report(update("results/report.html"), category="routetune"),
        report(update("results/summary.json"), category="routetune"),
        report(update("results/trials.csv"), category="routetune"),
    log:
        "results/.runs/gather.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step("gather")
