"""A mosaic of GeoTIFFs as a GDAL virtual raster, which rasterio cannot build."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from xml.etree.ElementTree import Element, ParseError, SubElement, fromstring, indent, tostring

from fractalgen.generator.io.formats.geotiff import NO_DATA, Pixels
from fractalgen.generator.io.formats.raster_crs import RasterCrs

_NOT_EDITS = ("SourceProperties", "Histograms", "blockXSize", "blockYSize", "dataAxisToSRSAxisMapping")


def mosaic(rasters: Mapping[str, Pixels], cell: float, crs: RasterCrs) -> bytes:
    """The content of a VRT file, from the rasters' paths relative to it. No data never hides data."""
    whole = Pixels.around(rasters.values())
    root = Element("VRTDataset", rasterXSize=str(whole.shape[1]), rasterYSize=str(whole.shape[0]))
    if crs.wkt:
        SubElement(root, "SRS").text = crs.wkt
    corner = (whole.west * cell, cell, 0, whole.north * cell, 0, -cell)
    SubElement(root, "GeoTransform").text = ", ".join(map(repr, corner))
    band = SubElement(root, "VRTRasterBand", dataType="Float32", band="1")
    SubElement(band, "NoDataValue").text = str(NO_DATA)
    SubElement(band, "UnitType").text = crs.unit
    for name, pixels in sorted(rasters.items()):
        source, (rows, columns) = SubElement(band, "ComplexSource"), pixels.slices(whole)
        height, width = map(str, pixels.shape)
        # Without "./", GDAL drops a leading space, and takes a name with a colon for a drive or a driver.
        SubElement(source, "SourceFilename", relativeToVRT="1").text = f"./{name}"
        SubElement(source, "SourceBand").text = "1"
        SubElement(source, "SrcRect", xOff="0", yOff="0", xSize=width, ySize=height)
        SubElement(
            source, "DstRect", xOff=str(columns.start), yOff=str(rows.start), xSize=width, ySize=height
        )
        SubElement(source, "NODATA").text = str(NO_DATA)
    indent(root)
    return tostring(root, "unicode").encode(errors="surrogateescape") + b"\n"


def fingerprint(content: bytes) -> str:
    """A digest of what a VRT says. GDAL and QGIS rewrite one to store its statistics, which is no edit."""
    meaning: object = content
    with suppress(ParseError):
        meaning = _meaning(fromstring(content.decode("latin-1")))
    return hashlib.sha256(repr(meaning).encode()).hexdigest()


def _meaning(element: Element) -> tuple | None:
    if element.tag in _NOT_EDITS or element.get("key", "").startswith("STATISTICS_"):
        return None
    children = sorted(filter(None, map(_meaning, element)), key=lambda child: child[0])
    if element.tag == "Metadata" and not children:
        return None
    value: object = (text := (element.text or "").strip())
    with suppress(ValueError):
        value = [float(number) for number in text.split(",")]
    if element.tag == "SRS":
        value = text.split('"')[1:2]  # its name, since GDAL changes the version of WKT
    return element.tag, sorted(item for item in element.items() if item[0] not in _NOT_EDITS), value, children
