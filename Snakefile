from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")


include: "workflow/rules/common.smk"


# Snakemake merges config files, so the example is read only when the user has given none.
if not (workflow.overwrite_configfiles or names_a_model(config)):
    if Path("config/config.yaml").exists():

        configfile: "config/config.yaml"


include: "workflow/rules/parts.smk"
include: "workflow/rules/probe.smk"
include: "workflow/rules/search.smk"
include: "workflow/rules/verdict.smk"
include: "workflow/rules/shipping.smk"


rule all:
    default_target: True
    input:
        rules.gather.output,
        flow.all_timings,


onerror:
    flow.launch.fail()
