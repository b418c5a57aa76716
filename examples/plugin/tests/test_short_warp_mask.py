from pathlib import Path

from cutlint.testing import check_fixture


def test_masks():
    check_fixture(Path(__file__).with_name("masks.cu"), "short-warp-mask", strict=True)
