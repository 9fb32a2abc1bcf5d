checkpoint plan:
    """Gathers the timings so far, and expands the search's next routes into targets."""
    input:
        rules.probe.output,
        wave_before,
    output:
        f"{RUN}/plan-{{wave}}.json",
    log:
        f"{RUN}/logs/plan-{{wave}}.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step("plan", "{wildcards.wave}")


rule trial:
    """Builds a route, checks its outputs and times it; then any others that share the job."""
    input:
        rules.probe.output,
    output:
        f"{RUN}/wave-{{wave}}/{{route}}.done",
    log:
        f"{RUN}/logs/wave-{{wave}}-{{route}}.log",
    priority: earlier_first
    conda:
        ENVIRONMENT
    threads: device_threads
    resources:
        **DEVICE,
    shell:
        step("trial", "{wildcards.route} {output:q}")


rule route:
    """One trial's timing JSON, where it is asked for by name. A whole run writes them all."""
    input:
        job_of_index,
    output:
        update("results/{study}/routes/{index}.json"),
    log:
        "results/.runs/logs/{study}-{index}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        run=run_of_study,
    shell:
        step("route", "{wildcards.index}", run="{params.run}")
