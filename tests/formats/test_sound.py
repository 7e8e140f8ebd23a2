from pathlib import Path

import numpy as np
import pytest
import soundfile
from decoding import SEEDS, check, decode, kept, pick, refusal, same

KINDS = [
    *(
        ("WAV", kind)
        for kind in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "IMA_ADPCM")
    ),
    ("WAVEX", "PCM_24"),
    ("RF64", "PCM_16"),
    *(("FLAC", kind) for kind in ("PCM_S8", "PCM_16", "PCM_24")),
    ("OGG", "VORBIS"),
    ("OGG", "OPUS"),
]


def write(name, frames=50_000):
    soundfile.write(name, np.random.default_rng(0).uniform(-0.5, 0.5, frames), 16000)
    return bytearray(Path(name).read_bytes())


@pytest.mark.parametrize("seed", SEEDS)
def test_sound(seed):
    rng = np.random.default_rng(seed)
    form, subtype = KINDS[seed % len(KINDS)]
    name = "a." + (form.lower() if form in ("FLAC", "OGG") else "wav")
    sound = rng.uniform(-0.9, 0.9, (pick(rng, 1, 99, 9000), pick(rng, 1, 2)))
    soundfile.write(name, sound, pick(rng, 8000, 48000), subtype, format=form)
    expected, rate = soundfile.read(name, dtype="float32", always_2d=True)
    same(decode(name, key="rate"), rate)
    if form == "OGG":
        # Two builds of a lossy decoder round their floats differently.
        np.testing.assert_allclose(decode(name), expected, rtol=0, atol=1e-4, strict=True)
        expected = decode(name)
    check(name, expected)


@pytest.mark.parametrize("name", ["a.flac", "a.ogg"])
@pytest.mark.parametrize("share", [0.3, 0.6, 0.99])
def test_a_flipped_bit_is_rejected(name, share):
    data = write(name)
    data[int(share * len(data))] ^= 8
    Path(name).write_bytes(data)
    assert refusal(name).reason in ("corrupt", "truncated")


def test_an_ogg_file_cut_between_pages_is_suspect():
    data = write("a.ogg")
    whole = decode("a.ogg")
    Path("a.ogg").write_bytes(data[: data.rindex(b"OggS")])
    part = kept("a.ogg")
    assert 0 < len(part) < len(whole)
    same(part, whole[: len(part)])


def test_a_flac_file_without_its_length_is_read_to_its_end():
    data = write("a.flac", 200_000)
    whole = decode("a.flac")
    data[22:26] = bytes(4)
    Path("a.flac").write_bytes(data)
    same(decode("a.flac"), whole)
    assert refusal("a.flac", limits={"decoded_bytes": 500_000}).reason == "too_large"


@pytest.mark.parametrize("tags", [1, 2])
@pytest.mark.parametrize("tail", [b"", b"TAG" + bytes(125)], ids=["bare", "ID3v1"])
def test_id3_tags_around_a_flac_file_change_nothing(tags, tail):
    data = write("a.flac", 5000)
    expected = soundfile.read("a.flac", dtype="float32", always_2d=True)[0]
    Path("a.flac").write_bytes((b"ID3\4\0\0\0\0\1\2" + b"\xff" * 130) * tags + data + tail)
    check("a.flac", expected)


def test_a_flac_count_of_billions_takes_no_memory_for_them():
    data = write("a.flac", 5000)
    data[22] ^= 0x80
    Path("a.flac").write_bytes(data)
    assert refusal("a.flac").reason == "truncated"
