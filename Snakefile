from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

# Snakemake merges config files, so the example is read only when the user has given none.
if not (workflow.overwrite_configfiles or {"model", "trtexec", "kernel"} & set(config)):
    if Path("config/config.yaml").exists():

        configfile: "config/config.yaml"


include: "workflow/rules/common.smk"
include: "workflow/rules/parts.smk"
include: "workflow/rules/probe.smk"
include: "workflow/rules/search.smk"
include: "workflow/rules/verdict.smk"


rule all:
    default_target: True
    input:
        rules.gather.output,
        flow.all_timings,


onerror:
    flow.launch.fail()
