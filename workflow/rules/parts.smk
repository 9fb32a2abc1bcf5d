def this_split(wildcards):
    return str(rules.write_parts.output[0]).format(run=launch.id)


rule write_parts:
    """Writes results/STUDY/parts/. Users edit it, so it is no output that Snakemake could delete."""
    output:
        temp(f"{RUN}/split.done"),
    log:
        f"{RUN}/logs/split.log",
    localrule: True
    shell:
        step("split", "{output:q}")


rule split:
    """Stops after splitting the model into parts."""
    input:
        this_split,
    localrule: True


rule merge:
    """Joins the parts, edited or not, into results/STUDY/merged/model.onnx."""
    input:
        this_split,
    log:
        "results/.runs/logs/merge.log",
    localrule: True
    params:
        run=this_run,
    shell:
        step("merge", run="{params.run}")
