// Prints what Nextflow's strict parser objects to in the scripts and configuration files given.
import nextflow.config.control.ConfigParser
import nextflow.script.control.ScriptParser

def (scripts, configs) = [new ScriptParser(), new ConfigParser()]
def sources = args.collect { name -> (name.endsWith('.nf') ? scripts : configs).parse(new File(name)) }
scripts.analyze()
configs.analyze()
sources.each { source ->
    source.errorCollector.errors?.each { error -> println "${source.name}: ${error.cause.message}" }
}
