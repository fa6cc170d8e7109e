include { paths ; quote ; versions } from '../functions'

process ZARRTRAIL_RESTORE {
    tag "${meta.id}"
    label 'process_low'
    conda "${moduleDir}/environment.yml"
    container "${task.ext.container ?: 'zarrtrail:0.3.0'}"

    input:
    tuple val(meta), path(store, stageAs: 'staged/*'), path(sources, stageAs: 'source?/*')

    output:
    tuple val(meta), path("${prefix}.zarr", glob: false), emit: store
    path 'versions.yml', emit: versions
    tuple val("${task.process}"), val('zarrtrail'), eval("zarrtrail --version | sed 's/.* //'"), emit: versions_zarrtrail, topic: versions

    when:
    task.ext.when == null || task.ext.when

    script:
    def args = task.ext.args ?: ''
    prefix = task.ext.prefix ?: "${meta.id}"
    """
    zarrtrail restore ${paths(store, '')} --output ${quote(prefix + '.zarr')} ${paths(sources, '--source ')} \\
        --threads ${task.cpus} ${args}
    ${versions(task.process)}
    """

    stub:
    prefix = task.ext.prefix ?: "${meta.id}"
    """
    mkdir -- ${quote(prefix + '.zarr')}
    ${versions(task.process)}
    """
}
