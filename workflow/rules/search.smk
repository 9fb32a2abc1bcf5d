# ancient(rules.probe.output) would mark the file for every rule, and no plan would run again.
PROBED = ancient(f"{RUN}/probe.json")


checkpoint plan:
    """Aggregates the timings so far, and expands the search's next routes into indexed targets.

    The first plan expands the expression. A later one picks the positive knobs and starts phase 2.
    """
    input:
        rules.probe.output,
        flow.wave_before,
    output:
        f"{SEARCH}/plan-{{wave}}.json",
    log:
        f"{LOGS}/{{identity}}/plan-{{wave}}.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step("plan", "{wildcards.wave}")


rule trial:
    """Builds a route, checks its outputs and times it; then any others that share the job."""
    input:
        PROBED,
    output:
        f"{SEARCH}/timings/{{route}}.json",
    log:
        f"{LOGS}/{{identity}}/trial-{{route}}.log",
    priority: flow.earlier_first
    conda:
        ENVIRONMENT
    threads: flow.threads
    resources:
        **flow.device,
    shell:
        step("trial", "{wildcards.route} {output:q}")


rule confirm:
    """A route's second job. It checks a leader on the held-out samples, and builds it again if its
    engine is gone. Or it times an engine that was ready before the default route's."""
    input:
        PROBED,
    output:
        f"{SEARCH}/confirmed-{{wave}}/{{route}}.json",
    log:
        f"{LOGS}/{{identity}}/confirm-{{wave}}-{{route}}.log",
    priority: flow.earlier_first
    conda:
        ENVIRONMENT
    threads: flow.threads
    resources:
        **flow.device,
    shell:
        step("trial", "{wildcards.route} {output:q}")


rule route:
    """One trial under its index, where it is asked for by name. A whole run writes them all."""
    input:
        flow.job_of_index,
    output:
        update("results/{study}/routes/{index}.json"),
    log:
        f"{LOGS}/route-{{index}}.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step("route", "{wildcards.index}")
