rule verdict:
    """Times the finalists and the default route against each other again."""
    input:
        last_plan,
    output:
        f"{RUN}/verdict.json",
    log:
        f"{RUN}/logs/verdict.log",
    conda:
        ENVIRONMENT
    threads: device_threads
    resources:
        **DEVICE,
    shell:
        step("verdict")


rule publish:
    """Hands over a study's engine. Each study waits for its own checkpoints here, and no other's."""
    input:
        all_waves,
        verdict=rules.verdict.output,
        plan=last_plan,
    output:
        f"{RUN}/published.json",
    log:
        f"{RUN}/logs/publish.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step("publish", "{input.plan:q}")


rule gather:
    """Writes the report, the summary and the table of trials, over all studies.

    Without `update`, Snakemake would delete a file that the user has put there during the run.
    """
    input:
        unfinished_studies,
    output:
        report(update("results/report.html"), category="routetune"),
        report(update("results/summary.json"), category="routetune"),
        report(update("results/trials.csv"), category="routetune"),
    log:
        "results/.runs/logs/gather.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=first_run,
    shell:
        step("gather", run="{params.run}")
