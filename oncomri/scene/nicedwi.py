"""A NiceDWI result in the scene: the fitted maps, and the computed image and MIP drawn from them.

The ADC volume owns the other nodes, so the result outlives its exam and needs nothing outside the scene.
"""

import zlib
from typing import Any

import numpy as np
import slicer

from oncomri import adc
from oncomri.adc.result import ADC, S0, SIGMA
from oncomri.errors import InputError
from oncomri.grids import bounding_box
from oncomri.scene import layouts, mip, nodes, results, segments, tables, views, volumes
from oncomri.scene.nodes import Node

_FIT, _SUMMARY, _DRAWN = "Fit", "Summary", "Drawn"
_UNEDITED_TAG = "OncoMRI.ThresholdChecksum"
_DISEASE_COLOUR = (1.0, 0.35, 0.2)


def store(exam: Node, fit: adc.ADCFit) -> Node:
    """Store the maps, in place of any that the exam had. Returns the ADC volume."""
    adc_node, *others = results.store_maps(exam, fit.maps(), fit.ijk_to_ras, fit.method.upper(), fit.tissue)
    for quantity, node in zip((SIGMA, S0), others, strict=True):
        nodes.own(adc_node, quantity.key, node)
    nodes.write_record(adc_node, _FIT, fit.settings())
    nodes.write_record(adc_node, _SUMMARY, {"text": fit.summary()})
    return adc_node


def adc_node_of(exam: Node | None) -> Node | None:
    return results.part(exam, "", ADC.key)


def is_complete(adc_node: Node | None) -> bool:
    return all(map(volumes.has_voxels, _map_nodes(adc_node))) and bool(nodes.read_record(adc_node, _FIT))


def summary(adc_node: Node) -> str:
    return str(nodes.read_record(adc_node, _SUMMARY)["text"])


def _map_nodes(adc_node: Node | None) -> list[Node]:
    return [adc_node, nodes.owned(adc_node, SIGMA.key), nodes.owned(adc_node, S0.key)]


def _version(adc_node: Node) -> list[Any]:
    """Changes whenever the maps do: a new fit, a loaded scene, or an edit from the console."""
    images = [node.GetImageData() for node in _map_nodes(adc_node)]
    return [image.GetPointData().GetScalars().GetMTime() for image in images] + volumes.ijk_to_ras(
        adc_node
    ).tolist()


class Result:
    """Keeps what a slider step needs between steps. `fit` spares rebuilding it from the nodes."""

    def __init__(self, adc_node: Node, fit: adc.ADCFit | None = None) -> None:
        self.adc_node = adc_node
        self.fit = fit or self._read_fit()
        self._version = _version(adc_node)
        self._box = bounding_box(self.fit.tissue)
        self._mip: mip.Mip | None = None
        self._mip_key: Any = None

    def is_for(self, adc_node: Node) -> bool:
        return adc_node is self.adc_node and _version(adc_node) == self._version

    @property
    def image_node(self) -> Node | None:
        return nodes.owned(self.adc_node, "image")

    @property
    def mip_node(self) -> Node | None:
        return nodes.owned(self.adc_node, "mip")

    @property
    def segmentation(self) -> Node | None:
        return nodes.owned(self.adc_node, "segmentation")

    def draw(
        self, kind: str, a_c: float, b_c: float, degrees: float, keep_window: bool, anew: bool = False
    ) -> None:
        """Bring the image and the MIP to these settings, doing only what is out of date."""
        image = self.image_node or self._add_image(kind)
        volumes.follow(image, self.adc_node)
        drawn = nodes.read_record(image, _DRAWN)
        wanted = {"kind": kind, "a_c": a_c if kind == "niceDWI" else 0, "b_c": b_c}
        stale = anew or any(drawn.get(key) != value for key, value in wanted.items())
        projection_node = self.mip_node or self._add_mip(image)
        if stale:
            self.fit.image(kind, a_c, b_c, volumes.canvas(image, self.fit.adc.shape, self.fit.ijk_to_ras))
            white = self.fit.white_level(kind, a_c, b_c)
            same_kind = drawn.get("kind") == kind
            with slicer.util.NodeModify(image):
                volumes.changed(image)
                self._label(image, wanted, drawn.get("kind", kind))
                nodes.write_record(image, _DRAWN, {**wanted, "white": white})
            if not (keep_window and same_kind):
                for node in (image, projection_node):
                    # Scaling the window keeps any adjustment that the reader made to it.
                    scaled = (
                        np.multiply(volumes.window(node), white / drawn["white"])
                        if same_kind and not anew
                        else (0, white)
                    )
                    volumes.set_window(node, *scaled)
        key = (image, degrees, _placement(image))
        turned = key != self._mip_key
        if turned or self._mip is None:
            self._mip, self._mip_key = mip.Mip(image, self._box, degrees), key
        if stale or turned or not volumes.has_voxels(projection_node):
            self._mip.draw(projection_node)
        if turned:
            mip.face(projection_node)

    def show(self) -> None:
        layouts.use(layouts.MIP)
        views.show_volume(self.image_node)
        mip.show(self.mip_node)

    def set_window(self, low: float, high: float) -> None:
        for node in (self.image_node, self.mip_node):
            volumes.set_window(node, low, high)

    def hot_spot(self, ras: np.ndarray) -> tuple[float, ...] | None:
        return self._mip.hot_spot(ras) if self._mip else None

    def add_threshold_segment(self, threshold: float) -> str:
        """Segment the image as drawn. It replaces an earlier threshold only if nobody has edited that."""
        image = self.image_node
        inside = adc.above_threshold(volumes.array(image), threshold)
        segmentation = self.segmentation
        if segmentation is None:
            segmentation = self._add("segmentation", "vtkMRMLSegmentationNode", "disease")
            segments.prepare(segmentation, image)
        held = segmentation.GetSegmentation()
        for segment_id, name in segments.names(segmentation).items():
            tag = segments.tag(segmentation, segment_id, _UNEDITED_TAG)
            if tag and tag == _checksum(name, segments.mask(segmentation, segment_id, image)):
                held.RemoveSegment(segment_id)
        drawn = nodes.read_record(image, _DRAWN)
        name = f"{drawn['kind']} ≥ {threshold:.4g}"
        segment_id = segments.add(segmentation, name, _DISEASE_COLOUR, inside, image)
        held.GetSegment(segment_id).SetTag(_UNEDITED_TAG, _checksum(name, inside))
        held.GetSegment(segment_id).SetTag("OncoMRI.Contrast", _contrast_name(drawn))
        return segment_id

    def masks(self, segmentation: Node | None) -> list[tuple[str, np.ndarray]]:
        names = segments.names(segmentation) if segmentation else {}
        return [
            (name, segments.mask(segmentation, segment_id, self.adc_node))
            for segment_id, name in names.items()
        ]

    def measure(self, segmentation: Node | None) -> Node:
        table = nodes.owned(self.adc_node, "table") or self._add("table", "vtkMRMLTableNode", "tumour burden")
        tables.store(table, adc.burden_table(self.fit, self.masks(segmentation)))
        return table

    def _read_fit(self) -> adc.ADCFit:
        maps = [np.ascontiguousarray(volumes.array(node), np.float32) for node in _map_nodes(self.adc_node)]
        if len({values.shape for values in maps}) > 1:
            raise InputError(
                "The ADC, uncertainty and S0 maps are no longer on one grid. Fit the exam again."
            )
        settings = nodes.read_record(self.adc_node, _FIT)
        return adc.ADCFit(maps[0], maps[1], maps[2], volumes.ijk_to_ras(self.adc_node), **settings)

    def _add(self, role: str, class_name: str, suffix: str) -> Node:
        exam = nodes.owned(self.adc_node, "exam")
        name = f"{(exam or self.adc_node).GetName()} {suffix}"
        return nodes.owned_or_new(self.adc_node, role, class_name, name, beside=self.adc_node)

    def _add_image(self, kind: str) -> Node:
        image = self._add("image", "vtkMRMLScalarVolumeNode", kind)
        nodes.own(image, "exam", nodes.owned(self.adc_node, "exam"))
        volumes.display(image)
        return image

    def _add_mip(self, image: Node) -> Node:
        node = self._add("mip", "vtkMRMLScalarVolumeNode", "MIP")
        volumes.display(node, "gray_r")
        volumes.set_window(node, *volumes.window(image))
        return node

    def _label(self, image: Node, drawn: dict[str, Any], old_kind: str) -> None:
        kind = drawn["kind"]
        if kind != old_kind:
            head, found, tail = image.GetName().rpartition(old_kind)
            image.SetName(head + kind + tail if found else image.GetName())
        results.describe(image, adc.IMAGES[kind], _contrast_name(drawn))


def _placement(volume: Node) -> Any:
    to_world = volumes.linear_transform(volume, None)
    return None if to_world is None else to_world.tolist()


def _contrast_name(drawn: dict[str, Any]) -> str:
    a_c = f"a_c={drawn['a_c']:g} " if drawn["kind"] == "niceDWI" else ""
    return f"{drawn['kind']} {a_c}b_c={drawn['b_c']:g}"


def _checksum(name: str, mask: np.ndarray) -> str:
    return str(zlib.crc32(np.packbits(mask).tobytes(), zlib.crc32(name.encode())))
