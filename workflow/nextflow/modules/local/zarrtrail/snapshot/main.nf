include { paths ; quote ; versions } from '../functions'

process ZARRTRAIL_SNAPSHOT {
    tag "${meta.id}"
    label 'process_low'
    conda "${moduleDir}/environment.yml"
    container "${task.ext.container ?: 'zarrtrail:0.3.0'}"

    input:
    tuple val(meta), path(stores, stageAs: 'input?/*')

    output:
    tuple val(meta), path("${prefix}.snapshot.json", glob: false), emit: snapshot
    path 'versions.yml', emit: versions
    tuple val("${task.process}"), val('zarrtrail'), eval("zarrtrail --version | sed 's/.* //'"), emit: versions_zarrtrail, topic: versions

    when:
    task.ext.when == null || task.ext.when

    script:
    def args = task.ext.args ?: ''
    prefix = task.ext.prefix ?: "${meta.id}"
    """
    zarrtrail snapshot ${paths(stores, '')} --output ${quote(prefix + '.snapshot.json')} --threads ${task.cpus} ${args}
    ${versions(task.process)}
    """

    stub:
    prefix = task.ext.prefix ?: "${meta.id}"
    """
    touch -- ${quote(prefix + '.snapshot.json')}
    ${versions(task.process)}
    """
}
