rule prepare:
    """Fetches the model, and checks the shapes and inputs against it."""
    input:
        flow.settings,
        flow.made_by_rules,
    output:
        RUN + "/workload.json",
    log:
        LOGS + "/prepare.log",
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
        RUN + "/probe.json",
    log:
        LOGS + "/probe.log",
    conda:
        ENVIRONMENT
    threads: flow.threads
    resources:
        **flow.device,
    shell:
        step("probe")
