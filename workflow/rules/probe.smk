rule prepare:
    """Fetches the model, and checks the shapes and inputs against it."""
    output:
        f"{RUN}/workload.json",
    log:
        f"{RUN}/logs/prepare.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step("prepare")


rule probe:
    """Gets the knob database and the device's identity."""
    input:
        rules.prepare.output,
    output:
        f"{RUN}/probe.json",
    log:
        f"{RUN}/logs/probe.log",
    conda:
        ENVIRONMENT
    threads: device_threads
    resources:
        **DEVICE,
    shell:
        step("probe")
