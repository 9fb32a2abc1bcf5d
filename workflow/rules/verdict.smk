rule verdict:
    """Times the finalists and the default route against each other again."""
    input:
        last_plan,
    output:
        f"{RUN}/verdict.json",
    log:
        f"{RUN}/logs/verdict.log",
    threads: device_threads
    resources:
        gpu=device_gpus,
    shell:
        step("verdict")


rule publish:
    """Hands over the engine, with the summary and the table of trials."""
    input:
        verdict=this_verdict,
        plan=last_plan,
    output:
        "results/summary.json",
        "results/trials.csv",
    log:
        "results/.runs/logs/publish.log",
    localrule: True
    params:
        run=this_run,
    shell:
        step("publish", "{input.plan:q}", run="{params.run}")
