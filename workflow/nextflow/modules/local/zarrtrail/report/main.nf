include { paths ; versions } from '../functions'

process ZARRTRAIL_REPORT {
    tag "${meta.id}"
    label 'process_low'
    conda "${moduleDir}/environment.yml"
    container "${task.ext.container ?: 'zarrtrail:0.3.0'}"

    input:
    tuple val(meta), path(stores, stageAs: 'results/*')

    output:
    tuple val(meta), path('zarrtrail/report.html'), emit: html
    tuple val(meta), path('zarrtrail/summary.json'), emit: summary
    tuple val(meta), path('.biomero-shallow-batch.json'), emit: batch
    path 'versions.yml', emit: versions
    tuple val("${task.process}"), val('zarrtrail'), eval("zarrtrail --version | sed 's/.* //'"), emit: versions_zarrtrail, topic: versions

    when:
    task.ext.when == null || task.ext.when

    script:
    def args = task.ext.args ?: ''
    // The staging folder stands for the one that the stores are published in: paths are relative to it.
    """
    mkdir zarrtrail
    zarrtrail report ${paths(stores, '')} --output zarrtrail/report.html --summary zarrtrail/summary.json \\
        --batch results/.biomero-shallow-batch.json --threads ${task.cpus} ${args}
    mv results/.biomero-shallow-batch.json .
    ${versions(task.process)}
    """

    stub:
    """
    mkdir zarrtrail
    touch zarrtrail/report.html zarrtrail/summary.json .biomero-shallow-batch.json
    ${versions(task.process)}
    """
}
