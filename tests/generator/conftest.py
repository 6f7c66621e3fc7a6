import laspy
import numpy as np
import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FRACTALGEN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def tile(data):
    """Writes a LAS tile of random points under ``data``. A dimension is a value or a function of xyz."""

    def write(
        name, codes=(2, 6), points=600, size=(50, 50, 10), corner=(500_000, 5_000_000, 0), **dimensions
    ):
        rng = np.random.default_rng(list(name.encode()))
        xyz = (rng.random((points, 3)) * size).round(2)
        las = laspy.create(point_format=7)
        las.header.offsets = corner
        las.x, las.y, las.z = (xyz + corner).T
        dimensions["classification"] = codes if callable(codes) else np.resize(codes, points)
        for dimension, value in dimensions.items():
            las[dimension] = np.resize(value(xyz) if callable(value) else value, points)
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        las.write(data / name)
        return data / name

    return write


@pytest.fixture
def names():
    """The names of a shard set's scenes, by split."""
    return lambda shards: {
        split: [shards.info(index).name for index in scenes]
        for split, scenes in shards.manifest.splits.items()
    }


@pytest.fixture
def write_ply():
    """Writes record arrays by element name. A field of three values becomes a list."""
    words = {"i1": "char", "u1": "uchar", "i2": "short", "i4": "int", "f4": "float", "f8": "double"}

    def write(path, elements, form="binary_little_endian"):
        head, body = f"ply\nformat {form} 1.0\ncomment kept\n", b""
        for element, records in elements.items():
            head += f"element {element} {len(records)}\n"
            columns = []
            for name in records.dtype.names:
                values, is_list = records[name], records[name].ndim == 2
                head += f"property {'list uchar ' * is_list}{words[values.dtype.str[1:]]} {name}\n"
                columns += [np.full(len(records), 3, "u1"), *values.T] if is_list else [values]
            rows = np.rec.fromarrays(columns)
            if form == "ascii":
                body += "".join(" ".join(f"{v:.15g}" for v in row) + "\n" for row in rows.tolist()).encode()
            else:
                body += rows.astype(rows.dtype.newbyteorder(">" if "big" in form else "<")).tobytes()
        path.write_bytes(f"{head}end_header\n".encode() + body)
        return path

    return write
