"""What a monitor and a profile saw."""

import itertools
import json


class Seen(dict):
    def __call__(self, op):
        self[op.name] = [x.tolist() for x in op.inputs], [x.tolist() for x in op.outputs]


class Trace:
    def __init__(self, path):
        self.events = json.loads(path.read_text())["traceEvents"]
        self.lanes = {e["tid"]: e["args"]["name"] for e in self.phase("M") if "tid" in e}
        self.slices = sorted(self.phase("X"), key=lambda e: (e["ts"], -e["dur"]))
        self.operations = [e for e in self.slices if e["cat"] == "operation"]
        for a, b in itertools.combinations(self.slices, 2):
            if a["tid"] == b["tid"]:  # Perfetto drops slices that neither nest nor are apart.
                assert not b["ts"] < a["ts"] + a["dur"] < b["ts"] + b["dur"]

    def phase(self, letter):
        return [e for e in self.events if e["ph"] == letter]

    def __getitem__(self, name):
        (found,) = [e for e in self.operations if e["name"] == name]
        return found

    def lane(self, name):
        return self.lanes[self[name]["tid"]]

    def arrows(self):
        def enclosing(point):
            on_lane = (e for e in self.operations if e["tid"] == point["tid"])
            return [e for e in on_lane if e["ts"] <= point["ts"] <= e["ts"] + e["dur"]][-1]["name"]

        pairs = list(zip(self.phase("s"), self.phase("f"), strict=True))
        assert all(s["id"] == f["id"] and s["ts"] < f["ts"] and f["bp"] == "e" for s, f in pairs)
        return {(enclosing(s), enclosing(f)) for s, f in pairs}
