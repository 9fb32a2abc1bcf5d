rule write_parts:
    """Writes results/STUDY/parts/. Users edit it, so it is no output that Snakemake could delete."""
    output:
        temp(f"{RUN}/split.done"),
    log:
        f"{RUN}/logs/split.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step("split", "{output:q}")


rule join_parts:
    """Writes results/STUDY/merged/model.onnx."""
    input:
        rules.write_parts.output,
    output:
        temp(f"{RUN}/merge.done"),
    log:
        f"{RUN}/logs/merge.log",
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        step("merge", "{output:q}")


rule split:
    """Stops after splitting the model into parts."""
    input:
        of_each_study("split"),
    localrule: True


rule merge:
    """Stops after joining the parts again, edited or not."""
    input:
        of_each_study("merge"),
    localrule: True
