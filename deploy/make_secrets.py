"""Usage: make_secrets.py FOLDER

Makes the random secrets of a deployment, in a subfolder for each service that needs some.
A file that exists is left as it is.
"""

import secrets
import sys
from pathlib import Path


def ensure(path: Path, text: str) -> str:
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        draft = path.with_suffix(".new")
        draft.write_text(text)
        # Each service runs as a user of its own. The folder or volume keeps the others out.
        draft.chmod(0o644)
        draft.replace(path)
    return path.read_text().strip()


def main(folder: Path) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    admin = ensure(folder / "timerd/admin-token", secrets.token_hex())
    metrics = ensure(folder / "prometheus/metrics-token", secrets.token_hex())
    ensure(folder / "timerd/tokens", f"{admin} admin *\n{metrics} metrics *\n")
    ensure(folder / "grafana/admin-password", secrets.token_hex(16))
    database = ensure(folder / "postgres/database-password", secrets.token_hex(16))
    ensure(folder / "timerd/database-password", database)


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
