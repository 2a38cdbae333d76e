"""Zip files with a bundle in them, as other tools repack them."""

import io
import struct
import zipfile
from pathlib import Path

import pytest

BUNDLE = Path(__file__).with_name("bundles") / "v1_full.h5"
APPLE_DOUBLE = b"\0\5\26\7\0\2\0\0Mac OS X        "


class Stream(io.BytesIO):
    """Cannot seek, so zipfile puts sizes and CRCs in data descriptors."""

    def seek(self, *arguments):
        raise OSError("a pipe")


def packed(entries, method=zipfile.ZIP_DEFLATED, buffer=io.BytesIO):
    file = buffer()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.comment = b"for the issue"
        for name, contents in entries.items():
            archive.writestr(name, contents)
    return file.getvalue()


def refusal(firstdiff, contents):
    (firstdiff.folder / "a.zip").write_bytes(contents)
    return firstdiff.run("inspect", "a.zip", status=2)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("way", ["finder", "backslashes", "streamed", "zip64", "climbing"])
def test_a_repacked_zip_gives_the_bundles_report(firstdiff, monkeypatch, way, method):
    bundle = BUNDLE.read_bytes()
    entries = {
        "finder": {
            "mon bogue/": b"",
            "mon bogue/.DS_Store": b"\0\0\0\1Bud1",
            "mon bogue/bundle.h5": bundle,
            "__MACOSX/mon bogue/._bundle.h5": APPLE_DOUBLE,
        },
        "backslashes": {"bug\\": b"", "bug\\README.txt": b"", "bug\\réseau (1).hdf": bundle},
        "climbing": {"../outside.h5": bundle},
    }.get(way, {"report.md": b"# Report", "bundle.h5": bundle})
    if way == "zip64":
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 200)
    name = "pièce jointe"
    contents = packed(entries, method, Stream if way == "streamed" else io.BytesIO)
    (firstdiff.folder / name).write_bytes(contents)

    report, expected = (firstdiff.report("compare", file, status=1) for file in (name, BUNDLE))
    for key in ("verdict", "first_divergence", "layers"):
        assert report[key] == expected[key]
    assert firstdiff.files() == [name]
    assert not (firstdiff.folder.parent / "outside.h5").exists()


def test_what_cannot_be_opened_is_explained(firstdiff):
    entry = {"bundle.h5": BUNDLE.read_bytes()}
    assert "zip method 12" in refusal(firstdiff, packed(entry, zipfile.ZIP_BZIP2))
    assert "the zip file within" in refusal(firstdiff, packed({"inner.zip": packed(entry)}))
    assert "cut short" in refusal(firstdiff, packed(entry)[:-100])
    assert "unpack it first" in refusal(firstdiff, b"\x1f\x8b\x08\0")


def test_entries_that_overlap_are_refused(firstdiff):
    whole = packed({"bundle.h5": BUNDLE.read_bytes()})
    start, end = whole.rindex(b"PK\1\2"), whole.rindex(b"PK\5\6")
    directory = whole[start:end] * 2
    twice = struct.pack("<4s4xHHII2x", b"PK\5\6", 2, 2, len(directory), start)
    assert "overlap" in refusal(firstdiff, whole[:start] + directory + twice)


def test_a_bomb_is_refused_by_its_stated_size(firstdiff):
    bomb = bytearray(packed({"bundle.h5": BUNDLE.read_bytes() * 30}, zipfile.ZIP_STORED))
    record = bomb.rindex(b"PK\1\2")
    struct.pack_into("<H", bomb, record + 10, zipfile.ZIP_DEFLATED)
    struct.pack_into("<I", bomb, record + 24, 500_000_000)
    assert "would grow from 534 kB to 500 MB" in refusal(firstdiff, bomb)
