"""Files as people save them, and files that are not models."""

import codecs
import io
import pickle
import zipfile

import onnx
import pytest
from conftest import FIXTURES, conv, layer
from google.protobuf import json_format, text_format
from models import Net

import rfgraph

TEXT = (FIXTURES / "inception.prototxt").read_text()
BINARY = (FIXTURES / "inception.onnx").read_bytes()


def model():
    return onnx.load_from_string(BINARY)


def rearranged(change):
    changed = model()
    nodes = change(list(model().graph.node))
    del changed.graph.node[:]
    changed.graph.node.extend(nodes)
    return changed.SerializeToString()


def unnamed(nodes):
    for node in nodes:
        node.ClearField("name")
    return nodes


SAVED = {
    "bom.prototxt": codecs.BOM_UTF8 + TEXT.encode(),
    "crlf.prototxt": f"# note\n{TEXT}".replace("\n", "\r\n").encode(),
    "cr.prototxt": f"# note\n{TEXT}".replace("\n", "\r").encode(),
    "utf16.prototxt": TEXT.encode("utf-16"),
    "utf16be.prototxt": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "gbk.prototxt": f"# \u5377\u79ef\u5c42\n{TEXT}".encode("gbk"),
    "latin1.prototxt": f"# r\u00e9seau \u0085\n{TEXT}# fin\u00e9".encode("latin-1"),
    "tabs.prototxt": TEXT.replace(" ", "\t").encode(),
    "no-break-spaces.prototxt": TEXT.replace("  ", "\u00a0\u00a0").encode(),
    "one-line.prototxt": TEXT.replace("\n", " ").encode(),
    **dict.fromkeys(["NET.PROTOTXT", "net", "net.pt", "net.pbtxt", "net.txt", "\u6a21 \u578b.prototxt"], TEXT.encode()),
    **dict.fromkeys(["MODEL.ONNX", "model", "\u6a21 \u578b.onnx"], BINARY),
    "onnx.prototxt": text_format.MessageToString(model()).encode(),
    "onnx.json": json_format.MessageToJson(model()).encode(),
    "onnx.txt": onnx.printer.to_text(model()).replace("=> (head)", "=> (float head)").encode(),
    "unsorted.onnx": rearranged(lambda nodes: nodes[::-1]),
    "unnamed.onnx": rearranged(unnamed),
}


def figures(path):
    return sorted(row._replace(op="") for row in rfgraph.analyze(path))


@pytest.mark.parametrize("name", SAVED)
def test_the_same_result_as_from_a_clean_file(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name])
    assert figures(tmp_path / name) == figures(FIXTURES / "inception.onnx")


def test_chinese_layer_names(cli, prototxt):
    lines = cli(prototxt(conv("\u5377\u79ef"), conv("abcd", "\u5377\u79ef"))).out.splitlines()
    assert lines[3].index("Convolution") == lines[4].index("Convolution") - 2  # each takes two columns


def zipped(member):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(member, "")
    return data.getvalue()


def onnx_with(make):
    net = Net([1, 1, 8, 8])
    make(net)
    return net.model().SerializeToString()


def caffe_with(*layers):
    return ('input: "data" input_dim: [1, 1, 8, 8]\n' + "\n".join(layers)).encode()


WRONG = {
    "empty": (b"", ["empty"]),
    "blank": (b" \n", ["empty"]),
    "comments": (b"# nothing here\n", ["no layers"]),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", ["Git LFS", "git lfs pull"]),
    "page": (b"\n<!DOCTYPE html><html></html>", ["web page", "raw file"]),
    "solver": (b'net: "models/train.prototxt"\nbase_lr: 0.01', ["solver", "models/train.prototxt"]),
    "caffemodel": (b"\x0a\x03net\xa2\x06\x07\x0a\x05conv1\0\0", [".caffemodel", "prototxt"]),
    "pytorch": (zipped("archive/data.pkl"), ["PyTorch", "rfgraph.analyze(model"]),
    "old pytorch": (pickle.dumps([0, 1], 2), ["PyTorch"]),
    "noise": (bytes(range(255, -1, -1)), ["neither"]),
    "prose": (b"Dear reader, hello.", ["neither"]),
    "truncated onnx": (BINARY[:1500], ["truncated", "download"]),
    "truncated at the end": (BINARY[:-4], ["truncated"]),
    "truncated prototxt": (TEXT[:400].rpartition(" ")[0].encode(), ["truncated", "line"]),
    "syntax": (b'layer {\n  name "a"\n}', ["line 2, column 8"]),
    "open string": (b'layer {\n  name: "a\n}', ["line 2, column 9", "quote"]),
    "no convolution": (onnx_with(lambda net: net.op("Relu", "x")), ["no convolution"]),
    "onnx cycle": (
        onnx_with(lambda net: net.conv(net.op("Add", "x", "b", name="a"), 1, name="b")),
        ["cycle", "a -> b"],
    ),
    "dangling": (onnx_with(lambda net: net.conv("nowhere", 1)), ["'nowhere'", "nothing produces"]),
    "caffe cycle": (caffe_with(conv("a", "b"), conv("b", "a")), ["cycle", "'a'", "'b'"]),
    "zero stride": (onnx_with(lambda net: net.conv("x", 3, 0, name="bad")), ["'bad'", "stride"]),
    "negative kernel": (onnx_with(lambda net: net.pool("x", -2, 1, name="bad")), ["'bad'", "kernel"]),
    "caffe zero kernel": (caffe_with(conv("bad", fields="kernel_size: 0")), ["'bad'", "kernel"]),
    "caffe fraction": (caffe_with(conv("bad", fields="kernel_size: 2.5")), ["'bad'", "2.5"]),
    "caffe twice": (
        caffe_with(
            layer("bad", "Convolution", params="convolution_param { kernel_size: 1 num_output: 1 num_output: 2 }")
        ),
        ["twice"],
    ),
    "too small": (caffe_with(conv("a"), conv("bad", "a", "kernel_size: 11")), ["too small", "'bad'"]),
}


@pytest.mark.parametrize("name", WRONG)
def test_wrong_files_get_one_line(cli, tmp_path, name):
    (tmp_path / "given").write_bytes(WRONG[name][0])
    assert cli(tmp_path / "given").fails_with("given", *WRONG[name][1])


def test_a_folder_and_a_missing_file(cli, tmp_path):
    assert cli(FIXTURES).fails_with("folder", "alexnet.onnx")
    assert cli(tmp_path / "absent.onnx").fails_with("absent.onnx", "No such file")
