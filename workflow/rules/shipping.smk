rule check_engine:
    """Checks best/ on the config's `verify` samples. Its output is there only if all has passed."""
    input:
        rules.publish.output,
        flow.made_to_verify,
    output:
        f"{RUN}/verified.json",
    log:
        f"{LOGS}/verify.log",
    conda:
        ENVIRONMENT
    threads: flow.threads
    resources:
        **flow.device,
    shell:
        step("verify")


rule verify:
    """Tunes what is not yet tuned, and then checks each engine as `routetune verify` does."""
    input:
        flow.of_each_study("verified.json"),
        rules.gather.output,
    localrule: True


rule apply:
    """Builds the config's policy. Naming this target on the command line sets `mode: normal`."""
    input:
        rules.gather.output,
        flow.all_timings,
    localrule: True
