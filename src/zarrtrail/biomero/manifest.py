"""BIOMERO's canonical inputs as snapshots of ours, and ours as canonical inputs."""

import hashlib
import os
from collections import defaultdict
from pathlib import Path
from typing import Any, get_args

from zarrtrail.biomero.models.canonical import (
    CanonicalInput,
    CanonicalPlateImage,
    CanonicalPlateSource,
    CanonicalZarrSource,
    ManagedZarrNode,
    ZarrLabelComponent,
)
from zarrtrail.models.snapshot import NodeSnapshot, Place, Profile, Roots, StoreSnapshot

LOCAL_ROOT = "local"  # the file system's root


def place_of(node: ManagedZarrNode) -> Place:
    return Place(store=node.relative_path, path=node.node_path, root=node.storage_root)


def as_snapshot(item: CanonicalInput) -> StoreSnapshot:
    nodes = []
    for source, labels in item.images():
        identity = source.pixel_identity.model_copy(update={"node_path": source.node_path})
        nodes.append(NodeSnapshot(identity=identity, origin=place_of(source)))
        nodes += [
            NodeSnapshot(identity=label.pixel_identity, image=source.node_path, origin=place_of(label.source))
            for label in labels
            if label.source
        ]
    first = item.images()[0][0]
    verified = all(source.canonical_pixel_verified for source, _ in item.images())
    profile: Any = first.interchange_profile if first.interchange_profile in get_args(Profile) else None
    return StoreSnapshot(
        path=f"{first.storage_root}:{first.relative_path}#{item.ordinal}",
        name=item.transfer_artifact or Path(first.relative_path).name,
        kind="plate" if item.plate_source else "image",
        profile=profile,
        nodes=tuple(nodes) if verified else (),
        problem=None if verified else f"BIOMERO has not verified the pixels of {first.relative_path}",
    )


def _locator(place: Place, roots: Roots) -> dict[str, Any]:
    if place.root:
        return {"storage_root": place.root, "relative_path": place.store}
    for name, root in roots.items():
        if root in Path(place.store).parents:
            return {"storage_root": name, "relative_path": os.path.relpath(place.store, root)}
    return {"storage_root": LOCAL_ROOT, "relative_path": place.store.lstrip("/")}


def _local_number(store: str) -> int:
    """A stand-in for an OMERO ID. Jobs that never meet must agree on it, so it comes from the path."""
    return int.from_bytes(hashlib.sha256(os.fsencode(store)).digest()[:4]) // 2 + 1


def as_canonical(store: StoreSnapshot, ordinal: int, roots: Roots) -> CanonicalInput | None:
    """An input in BIOMERO's terms. None unless it is one whole image or plate of a known profile."""
    places = {node.path: node.origin or Place(store=store.path, path=node.path) for node in store.nodes}
    origins = {(places[image.path].root, places[image.path].store) for image in store.images}
    renamed = any(places[image.path].path != image.path for image in store.images)
    if store.kind == "other" or not store.profile or len(origins) != 1 or renamed:
        return None
    origin = places[store.images[0].path]
    number = _local_number(origin.store)
    shared = _locator(origin, roots) | {
        "source_object_id": number,
        "source_generation": 1,
        "interchange_profile": store.profile,
    }
    kind: Any = store.kind.title()
    labels = defaultdict(list)
    for node in store.nodes:
        if node.image is not None:
            place = places[node.path]
            managed = ManagedZarrNode(**_locator(place, roots), node_path=place.path)
            labels[node.image].append(
                ZarrLabelComponent(logical_node_path=node.path, pixel_identity=node.identity, source=managed)
            )
    sources = [
        CanonicalZarrSource(
            **shared,
            node_path=image.path,
            source_object_type=kind,
            pixel_identity=image.identity,
            pixel_identity_origin="raw",
            canonical_pixel_verified=True,
        )
        for image in store.images
    ]
    held: dict[str, Any] = {"source": sources[0], "labels": tuple(labels["."])}
    if store.kind == "plate":
        images = tuple(
            CanonicalPlateImage(image_node_path=s.node_path, source=s, labels=tuple(labels[s.node_path]))
            for s in sources
        )
        held = {"plate_source": CanonicalPlateSource(**shared, images=images)}
    return CanonicalInput(
        ordinal=ordinal,
        selected_object_type=kind,
        selected_object_id=number,
        transfer_artifact=store.name,
        **held,
    )
