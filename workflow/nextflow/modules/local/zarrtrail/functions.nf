// One word of a shell command, whatever characters it holds.
def quote(value) {
    return "'" + value.toString().replace("'", "'\\''") + "'"
}

// A staged file, or a list of them, as words. Each follows `option`, if one is given.
def paths(staged, option) {
    def files = staged instanceof List ? staged : [staged]
    return files.collect { item -> option + quote("./" + item.toString()) }.join(' ')
}

// The options of `run` and `record` for a map with software, version and any other key of a step.
def describing(step) {
    if (!step.software || !step.version) {
        error("A step needs a software and a version, but got: ${step}")
    }
    def others = step.findAll { key, _value -> !(key in ['software', 'version']) }
    def json = groovy.json.JsonOutput.toJson(others)
    return "--software ${quote(step.software)} --software-version ${quote(step.version)} --extra ${quote(json)}"
}

// Where pixels from the work directory are pinned. Pass it to a process as a `val` input: its id changes when
// the results are deleted, so that -resume does not bring back shallow stores whose pins are gone.
def sourcePool(outdir) {
    def folder = file(outdir, glob: false).resolve('zarrtrail/sources')
    def marker = folder.resolve('.nextflow-cache-key')
    if (!marker.exists()) {
        folder.mkdirs()
        marker.text = java.util.UUID.randomUUID().toString()
    }
    return [folder: folder.toString(), work: workflow.workDir.toString(), id: marker.text]
}

// The options of `run` and `normalize` for a sourcePool. With `scratch`, a task runs outside the work directory.
def pinning(pool) {
    return "--volatile . --volatile ${quote(pool.work)} --pool ${quote(pool.folder)}"
}

// The command that writes nf-core's versions.yml.
def versions(processName) {
    return "zarrtrail --version | sed 's/.* /\"${processName}\":\\n    zarrtrail: /' > versions.yml"
}
