"""Runs in an environment of BIOMERO's helper, and answers one JSON request a line. Its import is slow."""

import json
import sys
import traceback
from pathlib import Path

from biomero_schema import imports, shallower
from biomero_schema import zarr as wire
from biomero_shallower import cli, operations, result_zarr

# The release for contract 1 comes without iscc-bio, so it borrows the other environment's.
sys.path.extend(sys.argv[1:])


def validate_report(store, manifest, image=None):
    trusted = wire.CanonicalInputManifest.from_dict(manifest)
    return operations.validate_report(store, trusted, image=image).result


def normalize_tree(results, manifest, image, task):
    trusted = wire.CanonicalInputManifest.from_dict(manifest)
    return cli.normalize_tree(results, trusted, image=image, task_id=task).to_dict()


def materialize(store, destination, roots):
    store = Path(store)
    manifest = wire.ShallowManifest.from_dict(json.loads((store / ".biomero-shallow.json").read_bytes()))
    where = {"storage_root": "returned", "relative_path": store.name}
    if manifest.collection.images[0].node_path == ".":
        reference = wire.ShallowZarrReference.from_manifest(manifest, image_node_path=".", **where)
    else:
        reference = wire.ShallowPlateReference.from_manifest(manifest, **where)
    result_zarr.materialize_shallow_zarr(reference, destination, roots | {"returned": store.parent})


def registration(store, roots):
    roots = {name: Path(path) for name, path in roots.items()}
    found = result_zarr.resolve_shallow_registration(
        store, storage_roots=roots, import_mount_path=Path(store).parent
    )
    return str(found.registration_path)


def remove_marker(store):
    return result_zarr.remove_transfer_input_marker(store)


def round_trip(model, value):
    home = next(module for module in (imports, shallower, wire) if hasattr(module, model))
    return getattr(home, model).from_dict(value).to_dict()


answers, sys.stdout = sys.stdout, sys.stderr
for line in sys.stdin:
    name, arguments = json.loads(line)
    try:
        answer = {"value": globals()[name](*arguments)}
    except Exception:
        answer = {"error": traceback.format_exc()}
    print(json.dumps(answer), file=answers, flush=True)
