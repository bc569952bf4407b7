"""Chooses what each process of a launched program adds to its peak. The core's family.h finds that moment."""

from collections.abc import Mapping
from enum import Enum, auto
from itertools import compress
from operator import sub

from ..profile import ROW_KINDS, Memory, Profile, replace

#: A process with less than this is too small to tell, from the joint footprint, whether it was running.
_NOISE = 4_000_000
#: The joint footprint is posted only when it has grown by half a percent.
_PRECISION = 1.01


class Share(Enum):
    """Which of a process's figures stand for it at the program's peak."""

    #: Those that it recorded at that moment.
    JOINT = auto()
    #: Its last ones. It was idle from before that moment until it was killed, and so recorded nothing.
    END = auto()
    #: Those of its own peak.
    OWN = auto()


def shares_in_joint_peak(records: Mapping[str, Memory]) -> dict[str, Share] | None:
    """Takes each process's record, and returns the share of those that were running at the program's peak.

    Returns None if the processes kept no watch on their joint footprint.
    """
    best = max(records.values(), key=lambda record: record.joint_footprint, default=Memory())
    if not best.joint_ns:
        return None
    # The joint footprint can be read too low, and then one process on its own may have been larger.
    largest = max(records, key=lambda key: records[key].peak.footprint)
    shares = {key: Share.JOINT for key, record in records.items() if record.joint_ns == best.joint_ns}
    missing = best.joint_footprint - sum(records[key].joint.footprint for key in shares)
    if records[largest].peak.footprint > _PRECISION * (best.joint_footprint - min(missing, 0)):
        return {largest: Share.OWN}
    for key, record in sorted(records.items(), key=lambda item: -item[1].end.footprint):
        if key in shares or not record.started_ns <= best.joint_ns <= record.ended_ns:
            continue
        if not record.has_family:
            shares[key] = Share.OWN
        elif record.joint_ns < best.joint_ns and record.end.footprint < 2 * missing + _NOISE:
            shares[key] = Share.END
            missing -= record.end.footprint
    return shares


def with_share(profile: Profile, share: Share, peak: Memory) -> Profile:
    """Returns a process's profile with that share in its joint figures. `peak` is a record of that moment."""
    record = next(iter(profile.memory), Memory())  # a running process's files may have changed meanwhile

    if share is Share.JOINT:
        return replace(profile, memory=(record._replace(is_joint=True),))
    rows = profile.columns
    if share is Share.OWN:
        rows = rows.changed(
            joint_resident=rows["peak_resident"], joint_resident_count=rows["peak_resident_count"]
        )
        record = record._replace(joint=record.peak, joint_ns=0, joint_footprint=0)
    else:
        sizes = [max(size, 0) for size in map(sub, rows["live_bytes"], rows["untouched_bytes"])]
        rows = rows.changed(joint_resident=sizes, joint_resident_count=rows["live_count"])
        kinds = [ROW_KINDS[name] for name in rows["kind"]]
        python = sum(compress(sizes, (not kind.is_native for kind in kinds)))
        other = sum(compress(sizes, (kind.is_estimate for kind in kinds)))
        malloc = sum(sizes) - python - other
        joint = record.end._replace(
            python=python, malloc=malloc, other=other if record.native else record.end.other
        )
        record = record._replace(joint=joint, joint_ns=peak.joint_ns, joint_footprint=peak.joint_footprint)
    return replace(profile, rows=rows, memory=(record._replace(is_joint=True),))
