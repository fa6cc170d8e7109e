"""A BIOMERO deployment in miniature: a managed store, a manifest of it, and returned results."""

import hashlib
import json
from pathlib import Path
from uuid import uuid4

import numpy as np

import zarrtrail
from stores import add_label, array, copy_of, edit_json, ngff, pixels, write_image, write_plate

JOB = "4711"
TASK = "6f1d0c52-8a0e-4d7b-9c3a-2b5e7f914c08"
IMAGE = "registry.example/zarrtrail:1"
ROOT = "group-3-data"

REPORT = ".biomero-shallow-report.json"
SHALLOW = ".biomero-shallow.json"
BATCH = ".biomero-shallow-batch.json"
MARKER = ".biomero-input.json"
RECORD = ".zarrtrail-shallow.json"

FORMS = [(1, 2), (2, 2), (2, 3)]  # each contract, with each Zarr format that it covers


def read(path):
    return json.loads(Path(path).read_bytes())


def write(path, value):
    Path(path).write_text(json.dumps(value))
    return Path(path)


def put(value, key, new):
    """Set a dotted key in nested JSON; `...` deletes it."""
    *parents, last = (int(part) if part.isdigit() else part for part in key.split("."))
    for part in parents:
        value = value[part]
    if new is ...:
        del value[last]
    else:
        value[last] = new


def images_of(store):
    wells = [store / well["path"] for well in ngff(store).get("plate", {}).get("wells", [])]
    return [well / image["path"] for well in wells for image in ngff(well)["well"]["images"]] or [store]


def write_input(path, kind="image", zarr_format=2, seed=0):
    """Its first image has the labels `nuclei` and `cells`."""
    if kind == "plate":
        write_plate(path, fields=1, zarr_format=zarr_format)
    else:
        write_image(path, pixels(seed=seed), zarr_format=zarr_format)
    add_label(images_of(path)[0], "nuclei", seed=100)
    add_label(images_of(path)[0], "cells", seed=101)
    return path


def segment(source, target):
    """A step that inherits `nuclei`, changes `cells` and adds `spots`."""
    first = images_of(copy_of(source, target))[0]
    add_label(first, "cells", seed=102)
    add_label(first, "spots", seed=103)
    return target


def arrays_of(store):
    """The values of every level that the store's metadata declares."""
    labels = [
        image / "labels" / name
        for image in images_of(store)
        for name in ngff(image / "labels").get("labels", [])
    ]
    return {
        str((node / level["path"]).relative_to(store)): np.asarray(array(node / level["path"])).tolist()
        for node in (*images_of(store), *labels)
        for level in ngff(node)["multiscales"][0]["datasets"]
    }


def label_sources(store):
    """Each label's name, and the store that BIOMERO's record takes it from."""
    value = read(store / SHALLOW)
    model = zarrtrail.ShallowCollection if value["schema"] == 1 else zarrtrail.ShallowManifest
    return {
        Path(label.logical_node_path).name: label.source and Path(label.source.relative_path).name
        for image in model.from_dict(value).references()
        for label in image.label_components
    }


def reseal(store, receipts):
    """Make the first receipt's checksum that of the store's report, so that the later checks are reached."""
    checksum = hashlib.sha256((store / REPORT).read_bytes()).hexdigest()
    edit_json(receipts, lambda batch: put(batch, "receipts.0.reportSha256", checksum))


class Site:
    def __init__(self, folder):
        self.folder, self.managed, self.results = folder, folder / "managed", folder / "results"
        self.roots, self.batch = {ROOT: self.managed}, self.results / BATCH
        self.manifest = {"schema": 1, "workflowId": str(uuid4()), "exportTaskId": str(uuid4()), "inputs": []}

    def add(self, name="raw.zarr", kind="image", zarr_format=2, seed=0, artifact=None):
        return self.export(write_input(self.managed / name, kind, zarr_format, seed), artifact)

    def export(self, store, artifact=None):
        """List a managed store in the manifest."""
        number = len(self.manifest["inputs"])
        kind = "Plate" if "plate" in ngff(store) else "Image"
        place = {"storageRoot": ROOT, "relativePath": store.name}
        profile = "ngff-0.5-zarr-v3" if (store / "zarr.json").exists() else "ngff-0.4-zarr-v2"
        shared = place | {"sourceObjectId": 50 + number, "sourceGeneration": 2, "interchangeProfile": profile}
        images = []
        for identity in zarrtrail.identity(store):
            node = {"nodePath": identity.node_path}
            described = {"pixelIdentity": identity.to_dict()}
            if identity.role == "image":
                vouched = {"pixelIdentityOrigin": "omero-pixels", "canonicalPixelVerified": True}
                source = shared | node | described | vouched | {"sourceObjectType": kind}
                images.append({"imageNodePath": identity.node_path, "source": source, "labels": []})
            else:
                label = described | {"logicalNodePath": identity.node_path, "source": place | node}
                images[-1]["labels"].append(label)
        held = {"source": images[0]["source"], "labels": images[0]["labels"]}
        self.manifest["inputs"].append(
            {"schema": 1, "ordinal": number, "selectedObjectType": kind, "selectedObjectId": 50 + number}
            | ({"plateSource": shared | {"images": images}} if kind == "Plate" else held)
            | {"transferArtifact": artifact}
        )
        return store

    @property
    def snapshot(self):
        return write(self.folder / "canonical-inputs.json", self.manifest)

    def normalize(self, **options):
        """Stand in for the remote helper. Returns the outcomes by path."""
        sources = {} if options.get("trust_snapshot") else {"roots": self.roots}
        options = {"image": IMAGE, "task_id": TASK} | sources | options
        summary = zarrtrail.normalize(self.results, self.snapshot, **options)
        return {outcome.path: outcome for outcome in summary.artifacts}

    def returned(self, kind="image", zarr_format=2, **options):
        """One input, and its segmented copy made shallow."""
        store = segment(self.add(kind=kind, zarr_format=zarr_format), self.results / "out.zarr")
        outcome = self.normalize(**options)["out.zarr"]
        assert outcome.result == "normalized", outcome.reason
        return store
