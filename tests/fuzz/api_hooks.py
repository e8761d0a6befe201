"""Points most of schemathesis's requests at objects that exist, so that they get past the checks of access."""

import zlib

import schemathesis

NAMES = {"agents": "ceo", "issues": "fuzz", "approvals": "fuzz", "routines": "fuzz", "goals": "fuzz", "projects": "fuzz"}


@schemathesis.hook
def before_call(_context, case, **_):
    parts = case.path_parameters or {}
    if "company" in parts:
        parts["company"] = "default"
    if "id" in parts:
        is_kept = zlib.crc32(repr(parts["id"]).encode()) % 8 == 0
        parts["id"] = f"default.{parts['id'] if is_kept else NAMES.get(case.path.split('/')[2], 'fuzz')}"
