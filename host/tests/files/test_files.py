import io
import os
import re
import stat

import numpy as np
import pytest

from dotswarm import InputError
from dotswarm._files import reading, writing
from dotswarm._files.hints import Hints

TABLE = [[1.5, -2000], [3, 4.25]]


def npy(array, **options):
    stream = io.BytesIO()
    np.save(stream, array, **options)
    return stream.getvalue()


@pytest.fixture
def read(tmp_path, caplog):
    def read(content, **hints):
        path = tmp_path / "m.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        caplog.clear()
        return reading.read_dense(path, Hints(**hints)).values, caplog.text

    return read


@pytest.mark.parametrize(
    ("content", "skips"),
    [
        ("1.5,-2000\n3,4.25", 0),
        ("\ufeff1.5, -2000,\r\n\r\n3, 4.25,\r\n,,\r\n", 1),
        ("# from savetxt\n1.5e+00  -2.0e+03\n  3.0e+00 4.25e+00\n", 1),
        ("1,5;\u22122.000\r3;4,25\r", 0),
        ('"1,5","-2000"\n"3","4,25"\n', 0),
        ('1.5,"-2,000"\n3,4.25\n', 0),
        ("Title\n\nno,error\n\uff11\uff0e\uff15,-2000\n3,4.25\n", 2),
        ("sep=|\n1.5|-2000\n3|4.25\n", 0),
        ("a\tb\n1,5\t-2 000\n3\t4,25\n".encode("utf-16"), 1),
        ("Größe, März\n\nx;y\n1,5;-2000\n3;4,25\n".encode("cp1252"), 2),
        ("x,y\n-,mm\n1.5,-2000\n3,4.25\n", 2),
        (",0,1\n0,1.5,-2000\n1,3,4.25\n", 2),
        ("name,x,y,note\nfirst,1.5,-2000,ok\nsecond,3,4.25,ok\n", 3),
        (npy(np.asfortranarray(TABLE).astype(">f4")), 0),
    ],
)
def test_tables_as_programs_save_them(read, content, skips):
    array, notes = read(content)
    assert array.tolist() == TABLE
    assert len(re.findall(r"\b(line|column) \d|comment", notes)) == skips


def test_integers_keep_all_their_digits(read):
    assert read("9007199254740993,1\n")[0].tolist() == [[9007199254740993, 1]]


@pytest.mark.parametrize(
    ("content", "message", "hints", "expected"),
    [
        ("0,1\n5,6\n", "--header or --no-header", {"header": True}, [[5, 6]]),
        ("0,1\n5,6\n", "line 1", {"header": False}, [[0, 1], [5, 6]]),
        ("0,1\n5,6\n7,8\n", "line 1", {"length": 2}, [[5, 6], [7, 8]]),
        ("Title\n0,1\n5,6\n", "line 2", {"header": True}, [[5, 6]]),
        ("1,5 200,5\n", "separate values or mark decimals", {"decimal": ","}, [[1.5, 200.5]]),
        ("city,2020\nOslo,5\n", "column names or data", {"header": True}, [[5]]),
        ("1,234;5\n", r"line 1, column 1.*--decimal", {"decimal": ","}, [[1.234, 5]]),
        ("1.234;5\n", "decimals or thousands", {"decimal": ","}, [[1234, 5]]),
        ("1,5\n2\n", "--decimal", {"decimal": ","}, [[1.5], [2]]),
    ],
)
def test_an_ambiguous_file_is_refused_until_a_hint_settles_it(
    read, content, message, hints, expected
):
    with pytest.raises(InputError, match=message):
        read(content)
    assert read(content, **hints)[0].tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no numbers"),
        ("a,b\n", "holds no numbers"),
        ("1,2\n3,4,5\n", "line 1 has 2 values, and line 2 has 3"),
        ("1,x\n3,4\n", "line 1, column 2: 'x'"),
        ("1,2\n,4\n", "line 2, column 1: the cell is empty"),
        ("1,2\n#DIV/0!,4\n", "line 2, column 1: '#DIV/0!'"),
        ("nan\n1\n", "line 1, column 1: 'nan'"),
        ("1,2\n1_0,4\n", "'1_0'"),
        ("1,5;2.5\n", "one mark throughout"),
        (b"PK\3\4", "zip archive"),
        (b"\x89PNG\0\0\0", "neither text"),
        (npy(np.array([{}]), allow_pickle=True), "Python objects"),
        (npy(np.ones(9))[:20], "not a valid"),
        (npy(np.ones(9)).replace(b"(9,), }" + b" " * 12, b"(9000000000000,), }"), "shorter than"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_file_over_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(reading, "MAX_TEXT_BYTES", 10)
    with pytest.raises(InputError, match="over the limit"):
        read("1,2,3,4,5,6,7\n")


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "y.csv"
    path.write_text("old")

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match="No space left"):
        writing.write_file(path, b"new")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("y.csv", "old")]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_a_write_follows_a_link_and_keeps_the_mode(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    writing.write_file(link, b"new")
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (b"new", 0o600)
