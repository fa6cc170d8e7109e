"""Thumbnails show the right thing, and read little."""

import numpy as np
import pytest

from pages import decoded
from stores import add_label, array, copy_of, edit_ngff, group, normalized, pixels, write_image, write_plate
from zarrtrail.files.workers import Workers
from zarrtrail.forms.store import ShallowStore
from zarrtrail.identities.identifier import Identifier
from zarrtrail.models.errors import UnsupportedError
from zarrtrail.ngff.discovery import discover
from zarrtrail.ngff.hierarchy import open_hierarchy
from zarrtrail.reports import gallery, planes
from zarrtrail.reports.facts import gather
from zarrtrail.reports.thumbnails import Painter


def thumbnail(path):
    store = ShallowStore(open_hierarchy(path), Identifier(Workers(1)))
    image, *labels = discover(store.hierarchy)
    return Painter(320).draw(planes.StoredPixels(store), image, labels)


def outlined(outline):
    """Top, bottom, left and right of what an outline draws."""
    rows, columns = np.nonzero(decoded(outline.uri, "RGBA")[..., 3])
    return rows.min(), rows.max(), columns.min(), columns.max()


def transform(node, scale, translation=None, shared=None):
    def change(ngff):
        multiscale = ngff["multiscales"][0]
        shift = [{"type": "translation", "translation": translation}] if translation else []
        multiscale["datasets"][0]["coordinateTransformations"] = [{"type": "scale", "scale": scale}, *shift]
        multiscale |= {"coordinateTransformations": [{"type": "scale", "scale": shared}]} if shared else {}

    edit_ngff(node, change)
    return node


def square(image, shape, name="nuclei", **options):
    """A label with one object, over the second quarter of its height and width."""
    objects = np.zeros(shape, "uint32")
    objects[..., shape[-2] // 4 : shape[-2] // 2, shape[-1] // 4 : shape[-1] // 2] = 1
    label = add_label(image, name, shape=shape, levels=1, **options)
    array(label / "0", "r+")[...] = objects
    return label


@pytest.fixture
def reads(monkeypatch):
    """Each array that is read, with the box."""
    found, read_box = [], planes.read_box

    def counting(reader, box):
        found.append((reader.array.folder, [(span.start, span.stop) for span in box]))
        return read_box(reader, box)

    monkeypatch.setattr(planes, "read_box", counting)
    return found


def test_a_shallow_store_is_drawn_from_its_source(tmp_path, zarr_format):
    values = np.zeros((160, 320), "uint16")
    values[:, 240:] = 900
    raw = write_image(tmp_path / "raw.zarr", values, zarr_format=zarr_format)
    square(result := copy_of(raw, tmp_path / "result.zarr"), values.shape)
    assert normalized(result, raw).result == "normalized"
    drawn = thumbnail(result)
    picture = decoded(drawn.uri)
    assert picture.shape == (160, 320, 3)
    assert picture[80, 300].min() > 240 and picture[80, 80].max() < 15
    assert outlined(drawn.outlines[0]) == (40, 80, 80, 160)


def test_omero_gives_colours_windows_channels_plane_and_time(tmp_path, zarr_format):
    values = np.zeros((2, 4, 5, 16, 16), "uint16")
    values[1, 0, 3, :, :8], values[1, 1], values[1, 3, 3, :, 8:] = 600, 9000, 1000
    channels = [
        {"label": "DAPI", "color": "0000FF", "window": {"start": 200, "end": 1000}},
        {"label": "brightfield", "color": "FFFFFF", "window": {"start": 0, "end": 10}, "active": False},
        {"color": "FF0000", "active": False},
        {"label": "GFP", "color": "#00ff00", "window": {"start": 0, "end": 1000}, "active": True},
    ]
    omero = {"channels": channels, "rdefs": {"defaultT": 1, "defaultZ": 3}}
    drawn = thumbnail(
        write_image(tmp_path / "a.zarr", values, zarr_format=zarr_format, extra={"omero": omero})
    )
    assert drawn.channels == [("DAPI", "#0000ff"), ("GFP", "#00ff00")]
    assert drawn.caption == "plane 4 of 5, time point 2 of 2, 2 of 4 channels"
    assert np.allclose(decoded(drawn.uri)[160, [80, 240]], [(0, 0, 127), (0, 255, 0)], atol=4)


@pytest.mark.parametrize(
    "omero",
    [
        None,
        3,
        {"channels": [{"color": "FF0000"}]},
        {"channels": [7, {"color": "url(x)", "window": {"end": "a"}}]},
    ],
)
def test_omero_that_does_not_fit_is_not_used(tmp_path, omero):
    drawn = thumbnail(write_image(tmp_path / "a.zarr", extra={"omero": omero}))
    assert drawn.channels == [("channel 0", "#e040e0"), ("channel 1", "#30d930")]


def test_the_pixel_aspect_is_kept(tmp_path):
    store = transform(write_image(tmp_path / "a.zarr", pixels((16, 16))), [1, 2], shared=[1, 2])
    assert decoded(thumbnail(store).uri).shape == (80, 320, 3)


@pytest.mark.parametrize(
    ("image", "shape", "label", "expected"),
    [
        ({"scale": [0.5, 0.5]}, (16, 16), {"scale": [1, 1], "translation": [0.25, 0.25]}, (80, 160, 80, 160)),
        ({"scale": [0.3, 0.3]}, (16, 16), {"scale": [0.6, 0.6]}, (80, 160, 80, 160)),
        ({"scale": [1, 1], "shared": [0.2, 0.2]}, (16, 16), {"scale": [0.4, 0.4]}, (80, 160, 80, 160)),
        ({"scale": [0.2, 0.2]}, (16, 16), {"scale": [2, 2], "shared": [0.2, 0.2]}, (80, 160, 80, 160)),
        ({"scale": [2, 2]}, (16, 16), {"scale": [2, 2]}, (40, 80, 40, 80)),
        (
            {"scale": [2, 2], "translation": [100, 0]},
            (16, 16),
            {"scale": [2, 2], "translation": [132, 8]},
            (200, 240, 80, 120),
        ),
    ],
    ids=["a level", "corners", "shared by the image", "shared by the label", "a crop", "a shifted crop"],
)
def test_labels_are_placed_by_their_transformations(tmp_path, image, shape, label, expected):
    store = transform(write_image(tmp_path / "a.zarr", pixels((32, 32))), **image)
    transform(square(store, shape), **label)
    drawn = thumbnail(store)
    assert (outlined(drawn.outlines[0]), drawn.remarks) == (expected, [])


@pytest.mark.filterwarnings("ignore:(?s).*caler:DeprecationWarning")
@pytest.mark.parametrize("scale", [1, 0.65])
def test_a_half_size_label_as_ome_zarr_writes_it(tmp_path, scale):
    from ome_zarr.format import FormatV04
    from ome_zarr.writer import write_labels

    store = transform(write_image(tmp_path / "a.zarr", pixels((64, 64))), [scale, scale])
    objects = np.zeros((32, 32), "uint8")
    objects[8:16, 8:16] = 1
    write_labels(objects, group(store), "half", axes="yx", fmt=FormatV04(), scale_factors=[2])
    drawn = thumbnail(store)
    assert outlined(drawn.outlines[0]) == (80, 160, 80, 160)
    assert drawn.remarks == ["half gives no pixel size, so it is stretched over the image."]


def test_the_plane_is_one_that_the_labels_reach_and_the_others_are_named(tmp_path, reads):
    store = write_image(tmp_path / "a.zarr", pixels((20, 16, 16)), axes="zyx", levels=1)
    transform(square(store, (3, 16, 16), "low", axes="zyx"), [1, 0.5, 0.5], [2, 0, 0])
    transform(square(store, (2, 16, 16), "high", axes="zyx"), [1, 0.5, 0.5], [17, 0, 0])
    transform(square(store, (16, 16), "far"), [0.5, 0.5], [100, 0])
    transform(square(store, (16, 16), "odd"), [0.5, "wide"])
    turned = [{"type": "rotation", "rotation": [[0, 1], [-1, 0]]}]
    edit_ngff(
        square(store, (16, 16), "turned"),
        lambda n: n["multiscales"][0].update(coordinateTransformations=turned),
    )
    square(store, (16, 16), "flat")
    drawn = thumbnail(store)
    assert drawn.caption == "plane 4 of 20"
    assert [reads[at][1][0] for at in (0, -1)] == [(1, 2), (3, 4)]
    assert [outline.name for outline in drawn.outlines] == ["low", "flat"]
    assert sorted(drawn.remarks) == [
        "far is not drawn: it lies outside the image.",
        "flat belongs to no one plane, so it is drawn on each.",
        "high is not drawn: it does not reach this plane.",
        "odd is not drawn: its coordinate transformations, or its image's, are not valid.",
        "turned is not drawn: a transformation of the type rotation cannot be applied.",
    ]


def test_only_one_plane_of_the_smallest_adequate_level_is_read(tmp_path, reads):
    store = write_image(tmp_path / "a.zarr", pixels((2, 1, 3, 700, 700), "uint8"), levels=3)
    assert thumbnail(store).caption == "plane 2 of 3, time point 1 of 2"
    assert reads == [(f"{store}/1", [(0, 1), (0, 1), (1, 2), (0, 350), (0, 350)])]


def test_a_large_image_without_a_pyramid_shows_its_centre(tmp_path, reads, monkeypatch):
    monkeypatch.setattr(planes, "DECODED_BYTES", 4 * 256 * 256)
    store = write_image(tmp_path / "a.zarr", pixels((1024, 1024), "uint8"), levels=1, chunks=(256, 256))
    assert thumbnail(store).caption == "centre only"
    assert reads == [(f"{store}/0", [(256, 768)] * 2)]


def test_a_chunk_over_the_budget_is_not_read(raw, reads, monkeypatch):
    monkeypatch.setattr(planes, "DECODED_BYTES", 10)
    with pytest.raises(UnsupportedError, match="too large"):
        thumbnail(raw)
    assert reads == []


def test_pixels_that_stores_share_are_read_once_and_spare_pictures_stop(tmp_path, reads, monkeypatch):
    raw = write_plate(tmp_path / "raw.zarr", shape=(16, 20))
    results = [copy_of(raw, tmp_path / f"{name}.zarr") for name in "abc"]
    for result in results:
        normalized(result, raw)
    stores, _ = gather(results, [], Workers(1))
    drawn = gallery.draw_gallery(stores, Workers(1))
    assert (len(drawn.thumbnails), len(drawn.layers), len(reads)) == (12, 4, 4)
    monkeypatch.setattr(gallery, "SPARE_BYTES", 0)
    drawn = gallery.draw_gallery(stores, Workers(1))
    assert ([list(drawn.of[facts]) for facts in stores], drawn.left_out) == ([["A/1/0"]] * 3, 9)


@pytest.mark.parametrize(
    ("values", "axes"),
    [
        (np.full((8, 16), np.nan), "yx"),
        (np.array([[np.inf, -np.inf, 1, 2]] * 2, "float32"), "yx"),
        (np.ones((8, 16), bool), "yx"),
        (pixels((8, 16), "complex64"), "yx"),
        (pixels((16, 8, 5)), "xyc"),
        (pixels((2, 8, 16)), ["phase", "y", "x"]),
    ],
)
def test_unusual_values_and_axes(tmp_path, values, axes):
    store = write_image(tmp_path / "a.zarr", values, axes=axes, levels=1)
    transform(store, [1] * values.ndim)
    assert decoded(thumbnail(store).uri).shape == (160, 320, 3)


def noise(shape):
    return np.random.default_rng(0).poisson(100, shape).astype("uint16")


@pytest.mark.parametrize(("start", "end", "seems"), [(0, 65535, "black"), (0, 255, "saturated")])
def test_a_window_that_hides_the_data_is_replaced(tmp_path, start, end, seems):
    values = np.tile(np.linspace(300, 900, 320).astype("uint16"), (160, 1))
    omero = {"channels": [{"label": "DAPI", "window": {"start": start, "end": end}}]}
    drawn = thumbnail(write_image(tmp_path / "a.zarr", values, extra={"omero": omero}))
    assert np.allclose(decoded(drawn.uri)[80, [0, 160, 319], 0], [0, 128, 255], atol=6)
    assert drawn.remarks == [
        f"DAPI is stretched, as its declared contrast of {start} to {end} would show it {seems}."
    ]


def test_a_few_bright_spots_stand_out_from_noise(tmp_path):
    values = noise((1280, 1280))
    values[401, 801] = values[1001, 201] = 4000
    drawn = thumbnail(write_image(tmp_path / "a.zarr", values, levels=1, chunks=(640, 640)))
    bright = np.argwhere(decoded(drawn.uri)[..., 0] > 128)
    assert bright.tolist() == [[100, 200], [250, 50]] and "bright spots" in drawn.remarks[0]


def test_a_hot_pixel_does_not_darken_an_image(tmp_path):
    values = noise((320, 320)) + np.arange(320, dtype="uint16") * 3
    values[5, 5] = 60_000
    drawn = thumbnail(write_image(tmp_path / "a.zarr", values, levels=1, chunks=(320, 320)))
    assert decoded(drawn.uri)[160, 315].min() > 220 and drawn.remarks == []


def test_the_plane_with_a_labels_objects_is_shown(tmp_path):
    store = write_image(tmp_path / "a.zarr", pixels((9, 16, 16)), axes="zyx", levels=1)
    array(square(store, (9, 16, 16), axes="zyx") / "0", "r+")[:8] = 0
    drawn = thumbnail(store)
    assert (drawn.caption, outlined(drawn.outlines[0])) == ("plane 9 of 9", (80, 160, 80, 160))


def test_a_label_whose_smaller_levels_are_empty(tmp_path):
    store = write_image(tmp_path / "a.zarr", pixels((640, 640), "uint8"), chunks=(640, 640))
    label = add_label(store, shape=(640, 640), chunks=(640, 640))
    array(label / "0", "r+")[...] = np.pad(np.ones((160, 160)), (160, 320))
    array(label / "1", "r+")[...] = 0
    drawn = thumbnail(store)
    assert outlined(drawn.outlines[0]) == (80, 160, 80, 160) and "full resolution" in drawn.remarks[0]
    array(label / "0", "r+")[...] = 0
    assert thumbnail(store).remarks == ["nuclei has no objects in what is shown."]


def test_a_change_that_the_picture_may_not_show_is_remarked_on(tmp_path):
    path = write_image(tmp_path / "a.zarr", pixels((3, 640, 640), "uint8"), axes="zyx", chunks=(1, 640, 640))
    store = ShallowStore(open_hierarchy(path), Identifier(Workers(1)))
    drawn = Painter(320).draw(planes.StoredPixels(store), *discover(store.hierarchy), [], is_changed=True)
    assert drawn.remarks == ["The changed pixels may lie in another plane or the full resolution alone."]


def test_a_label_of_a_third_the_size_with_a_scale_of_one(tmp_path):
    store = transform(write_image(tmp_path / "a.zarr", pixels((96, 96))), [1, 1])
    transform(square(store, (32, 32)), [1, 1])
    drawn = thumbnail(store)
    assert outlined(drawn.outlines[0]) == (80, 160, 80, 160) and "stretched" in drawn.remarks[0]


@pytest.mark.parametrize("omero", [None, {"channels": [{"color": "FFFFFF"}] * 5}])
def test_five_channels_get_five_colours(tmp_path, omero):
    drawn = thumbnail(write_image(tmp_path / "a.zarr", pixels((5, 16, 16)), extra={"omero": omero}))
    assert len({colour for _, colour in drawn.channels}) == 5
