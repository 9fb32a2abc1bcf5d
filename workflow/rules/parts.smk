rule write_parts:
    """Writes results/STUDY/parts/. Users edit it, so it is no output that Snakemake could delete."""
    output:
        temp(touch(f"{RUN}/split.flag")),
    log:
        f"{LOGS}/split.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step("split")


rule join_parts:
    """Writes results/STUDY/merged/model.onnx."""
    input:
        rules.write_parts.output,
    output:
        temp(touch(f"{RUN}/merge.flag")),
    log:
        f"{LOGS}/merge.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step("merge")


rule split:
    """Stops after splitting the model into parts."""
    input:
        flow.of_each_study("split.flag"),
    localrule: True


rule merge:
    """Stops after joining the parts again, edited or not."""
    input:
        flow.of_each_study("merge.flag"),
    localrule: True
