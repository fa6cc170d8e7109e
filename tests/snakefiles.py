"""Rules for test pipelines, which run tests/pipelines/step.py."""


def target(*files):
    return f"rule all:\n    input: {list(files)!r}\n\n"


def rule(name, source, output, command, extra=""):
    return f"rule {name}:\n    input: {source}\n    output: {output}\n    {extra}\n    shell: {command!r}\n\n"


def store(name):
    return f"data/{name}.zarr" if name == "raw" else f"results/{name}.zarr"


def label(name, source, flag="", extra=""):
    output = f"{flag}(directory({store(name)!r}))"
    return rule(name, repr(store(source)), output, f"python step.py label {{input}} {{output}} {name}", extra)


def brighten(name, source, amount=1, flag=""):
    output = f"{flag}(directory({store(name)!r}))"
    command = "python step.py brighten {input} {output} {params.amount}"
    return rule(name, repr(store(source)), output, command, f"params: amount={amount}")


def reader(name, source):
    return rule(
        name, repr(store(source)), repr(f"results/{name}.txt"), "python step.py read {input} {output}"
    )


CHAIN = target("results/c.txt") + label("a", "raw") + label("b", "a") + reader("c", "b")
