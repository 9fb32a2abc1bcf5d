rule prepare:
    """Fetches the model, and checks the shapes and inputs against it."""
    input:
        flow.settings,
        flow.made_by_rules,
    output:
        f"{RUN}/workload.json",
    log:
        f"{LOGS}/prepare.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        settings=flow.digest,
    shell:
        step("prepare")


checkpoint probe:
    """Asks the device for its knobs, and works out the study's identity."""
    input:
        rules.prepare.output,
    output:
        f"{RUN}/probe.json",
    log:
        f"{LOGS}/probe.log",
    conda:
        ENVIRONMENT
    threads: flow.threads
    resources:
        **flow.device,
    shell:
        step("probe")
