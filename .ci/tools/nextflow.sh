#!/usr/bin/env bash
# From the jars that Nextflow's makers publish for Maven: the engine, as .tools/nextflow/nextflow, and the
# parser of its strict syntax, in .tools/nextflow/nf-lang/.
set -euo pipefail
cd "$(dirname "$0")/../.."

# Newest first. A release resolves only if nf-commons and nf-httpfs were published with it.
engine_versions=${NEXTFLOW_VERSIONS:-24.10.6 24.10.0 24.04.4 23.04.1}
parser_version=25.04.0

mkdir -p .tools/nextflow
cd .tools/nextflow
cat >pom.xml <<'POM'
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId>
  <artifactId>tools</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>io.nextflow</groupId>
      <artifactId>${wanted.name}</artifactId>
      <version>${wanted.version}</version>
    </dependency>
  </dependencies>
  <profiles>
    <profile>
      <!-- The parser looks up the classes that a script names. The engine brings this one itself. -->
      <id>nf-lang</id>
      <activation><property><name>wanted.name</name><value>nf-lang</value></property></activation>
      <dependencies>
        <dependency>
          <groupId>org.apache.groovy</groupId>
          <artifactId>groovy-json</artifactId>
          <version>4.0.26</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>
</project>
POM

# fetch FOLDER ARTIFACT VERSION...: the first version that resolves, with its dependencies.
fetch() {
  [ -d "$1" ] && return
  for version in "${@:3}"; do
    rm -rf partial
    if mvn --batch-mode --quiet dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory=partial \
      -Dwanted.name="$2" -Dwanted.version="$version" >maven.log 2>&1; then
      mv partial "$1"
      return
    fi
  done
  cat maven.log >&2
  echo "Could not install io.nextflow:$2 in any of the versions ${*:3}." >&2
  return 1
}

fetch nf-lang nf-lang "$parser_version"
if command -v nextflow >/dev/null; then exit 0; fi
# shellcheck disable=SC2086
fetch lib nextflow $engine_versions

cat >launcher <<'LAUNCHER'
#!/usr/bin/env bash
here=$(dirname "$(readlink -f "$0")")
export NXF_HOME=${NXF_HOME:-$here/home} NXF_OFFLINE=true NXF_DISABLE_CHECK_LATEST=true
opens=()
for package in java.io java.lang java.net java.nio java.nio.file.spi java.util java.util.concurrent.atomic \
  java.util.regex sun.nio.ch sun.nio.fs; do
  opens+=("--add-opens=java.base/$package=ALL-UNNAMED")
done
# With a hosts file Java asks no name server, not even for this machine's own name.
exec java "${opens[@]}" -Djdk.net.hosts.file=/etc/hosts -Dfile.encoding=UTF-8 \
  -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -cp "$here/lib/*" nextflow.cli.Launcher "$@"
LAUNCHER
chmod +x launcher
mv launcher nextflow
