import numpy as np
import pytest

from worldloom.render.images import contact_sheet, decode_image, encode_image

NOISE = np.random.default_rng(0).integers(0, 256, (24, 40, 3), np.uint8)
RAMP = np.dstack([*np.indices((24, 40)) * 5, np.full((24, 40), 200)]).astype(np.uint8)


def error(pixels, data):
    return np.abs(decode_image(data).astype(int) - pixels).mean()


def test_png_is_lossless_also_for_a_slice():
    data = encode_image(NOISE[::2, ::-1], "png")
    assert data.startswith(b"\x89PNG")
    assert np.array_equal(decode_image(data), NOISE[::2, ::-1])


def test_jpeg_trades_size_for_quality():
    rough, fine = encode_image(RAMP, "jpeg", quality=20), encode_image(RAMP, "jpeg")
    assert fine.startswith(b"\xff\xd8")
    assert len(rough) < len(fine)
    assert error(RAMP, fine) < 2 < error(RAMP, rough)


@pytest.mark.parametrize("format", ["jpeg", "png"])
def test_equal_pixels_give_equal_bytes(format):
    assert encode_image(NOISE, format) == encode_image(np.asfortranarray(NOISE), format)


@pytest.mark.parametrize("format", ["jpeg", "png"])
def test_a_fourth_byte_counts_for_nothing(format):
    padded = np.dstack([NOISE, RAMP[..., 0]])
    assert encode_image(padded, format) == encode_image(NOISE, format)
    assert encode_image(padded[::2, ::-1], format) == encode_image(NOISE[::2, ::-1], format)


def test_a_contact_sheet_goes_row_by_row_and_keeps_proportions():
    colours = [(250, 0, 0), (0, 250, 0), (0, 0, 250)]
    images = [encode_image(np.full((10, 20, 3), colour, np.uint8), "png") for colour in colours]
    sheet = decode_image(contact_sheet(images, columns=2, cell=64))
    assert sheet.shape == (128, 128, 3)
    centres = sheet[32::64, 32::64].reshape(4, 3)
    assert centres[:3] == pytest.approx(np.array(colours), abs=8)
    assert centres[3].max() < 50 and sheet[6, 32].max() < 50


def test_a_contact_sheet_of_nothing_is_still_a_picture():
    assert decode_image(contact_sheet([], cell=20)).shape == (20, 20, 3)
