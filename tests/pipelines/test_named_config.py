"""A step holds the config values that its code names, and no others."""

import json
import os
import subprocess
import textwrap

import pytest

from stores import PROJECT, tool
from zarrtrail.provenance.software.code import Code
from zarrtrail.snakemake.facts import Execution
from zarrtrail.snakemake.named_config.values import named_values

CONFIG = {
    "size": 30,
    "name": "cyto",
    "model": {"flow": 0.4, "gpu": True},
    "donors": {"s1": "DONOR-1", "s2": "DONOR-2"},
    "channels": ["DAPI", "GFP"],
    "zarrtrail": {"mode": "full"},
}
REST = {"...": "not recorded"}
SIZE = {"size": 30}
FLOW = {"model": {"flow": 0.4}}
MODEL = {"model": CONFIG["model"]}
DONORS = {"donors": REST}

PYTHON = [
    ("print(config['size'])", SIZE),
    ("x = config['model']['flow'] * config['size']", SIZE | FLOW),
    ("print(config.get('model', {}).get('flow', 1), config.get('absent'))", FLOW),
    ("print((config.get('model') or {})['flow'])", FLOW),
    ("tool(**config['model'])", MODEL),
    ("tool(1, size=config['size'], flow=config['model']['flow'])", SIZE | FLOW),
    ("for key, value in config['model'].items():\n    print(key)", MODEL),
    ("print(f\"{config['size']:03} {config['name'].upper()[:2]}\")", SIZE | {"name": "cyto"}),
    ("print(config['channels'][-1])", {"channels": {"1": "GFP"}}),
    ("print(config['size' if early else 'name'])", SIZE | {"name": "cyto"}),
    ("if config['size'] > 3 and not config['model']['flow']:\n    pass", SIZE | FLOW),
    ("a, b = config['donors'], config['model']\nprint(a[sample], b['flow'])", DONORS | FLOW),
    ("a = b = config['model']\nprint(a['flow'])", FLOW),
    ("cfg = config\nmodel = cfg['model']\nprint(model['flow'])", FLOW),
    ("print(config['donors'][sample])", DONORS),
    ("print(config['donors'][wildcards.sample.lower() + 'x'])", DONORS),
    ("print(config['donors'][sample or 's1'])", DONORS),
    ("print(config['donors'][f's{number}'], config['donors'].get(sample, 'none'))", DONORS),
    (
        "d = config['donors']\nif d and sample in d:\n    print(d[sample], d['s1'])",
        {"donors": {"s1": "DONOR-1"} | REST},
    ),
    ("d = config['donors']\nprint([d[s] for s in samples], (lambda s: d[s]))", DONORS),
    ("print(list(map(config['donors'].get, samples)))", DONORS),
    ("print(config['channels'][index], config['channels'][1:])", {"channels": REST}),
    ("print(config['donors'][config['name']])", DONORS | {"name": "cyto"}),
    ("def f(d, s):\n    return d[s]\nprint(f(config['donors'], sample))", DONORS),
    ("def f(*, m):\n    return m['flow']\nprint(f(m=config['model']))", FLOW),
    ("def f():\n    return g(config['model'])\ndef g(m):\n    return m\nprint(f()['flow'])", FLOW),
    ("try:\n    x = config['size']\nexcept KeyError:\n    x = config['model']['flow']", SIZE | FLOW),
    ("with open(path) as file:\n    file.write(config['size'])", SIZE),
    ("m = config['model']\nshell('tool {m[flow]} {config[size]:q} {{config[name]}}')", SIZE | FLOW),
    ("tool(config)\nprint(config[key], config['size'])", SIZE | REST),
    ("# config['size']\nprint(\"config['name']\", other.config['name'], config['zarrtrail'])", {}),
]


def in_script(name, text):
    script = Code(name, text.encode())
    return named_values(Execution("9", Code("Snakefile"), script=script, config=CONFIG), {})


def in_run_block(code):
    scope = {"config": CONFIG}
    exec(f"def action(wildcards, sample):\n{textwrap.indent(code, '    ')}", scope)
    return named_values(Execution("9", Code("Snakefile"), action=scope["action"], config=CONFIG), {})


@pytest.mark.parametrize(("code", "expected"), PYTHON)
def test_python(code, expected):
    assert in_run_block(code) == expected
    assert in_script("a.py", f"config = snakemake.config\n{code}") == expected


def test_the_newest_python_reads_its_own_bytecode():
    command = [
        tool("newest/bin/python"),
        "-m",
        "pytest",
        "-p",
        "no:cacheprovider",
        f"{__file__}::test_python",
    ]
    environment = os.environ | {"PYTHONPATH": str(PROJECT / "src")}
    done = subprocess.run(command, cwd=PROJECT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.py", "config = load()\nprint(config['size'])", {}),
        ("a.py", "def main(smk):\n    print(smk.config['size'])\nmain(snakemake)", SIZE),
        ("a.py", "syntax of a later Python\nprint(snakemake.config['size'])", SIZE),
        ("a.R", 'f(snakemake@config[["model"]][["flow"]], snakemake@config$size)', SIZE | FLOW),
        ("a.R", "d <- snakemake@config$donors # snakemake@config$name\nprint(d[[sample]])", DONORS),
        ("a.R", "cfg = snakemake@config; size <- cfg$size; do.call(f, cfg$model)", SIZE | MODEL),
        ("a.jl", 'f(snakemake.config["model"]["flow"], get(snakemake.config, "size", 1))', SIZE | FLOW),
        ("a.jl", 'get(snakemake.config["donors"], s, "")\n#=\nsnakemake.config["size"]\n=#', DONORS),
        ("a.rs", "let x = snakemake.config.model.flow.abs(); // snakemake.config.size", FLOW),
        ("a.sh", 'echo ${#x} "${snakemake_config[size]}" # ${snakemake_config[name]}', SIZE),
        ("a.sh", 'echo ${snakemake_config["size"]} ${snakemake_config[$key]}', SIZE | REST),
    ],
)
def test_scripts(name, text, expected):
    assert in_script(name, text) == expected


def test_notebooks():
    def notebook(*sources):
        cells = [{"cell_type": "code", "source": source.splitlines(True)} for source in sources]
        cells.append({"cell_type": "markdown", "source": ["snakemake.config['name']"]})
        return json.dumps({"cells": cells})

    python = notebook("!ls\ncfg = snakemake.config", "%time f(cfg['size'])\nawait g(cfg['donors'][s])")
    assert in_script("a.py.ipynb", python) == SIZE | DONORS
    assert in_script("a.r.ipynb", notebook("print(snakemake@config$size)")) == SIZE


def test_a_shell_command():
    command = "tool {config[model][flow]} {config[channels][0]:q} {{config[size]}} {params.name} {input}"
    how = Execution("9", Code("Snakefile"), unfilled_command=command, config=CONFIG)
    assert named_values(how, {"name": "x"}) == FLOW | {"channels": {"0": "DAPI"}}
