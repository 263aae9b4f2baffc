"""Where things are in the repository."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests" / "data"
PACKAGE_FOLDERS = (
    ROOT / "cktile",
    ROOT / "cktile_common",
    ROOT / "emulator" / "cktile_emulator",
    ROOT / "hip_backend" / "cktile_hip",
    ROOT / "pytest_cktile",
)
