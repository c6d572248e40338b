import json
from dataclasses import dataclass

from loop_pipeline.annotation.imports import import_records, recognise
from loop_pipeline.annotation.stages import correction_stages, trajectory_stages
from loop_pipeline.datasets.stages import dataset_stages
from loop_pipeline.engine.runner import run_stage
from loop_pipeline.engine.stage import Report
from loop_pipeline.ingest.live.intake import log_events
from loop_pipeline.settings import Settings
from loop_pipeline.store import Store


@dataclass
class Bench:
    """Feeds the real store, runs the stages, and reads what they wrote."""

    store: Store
    settings: Settings

    def configure(self, **values):
        self.settings = Settings(**values)

    def scheme(self, **options):
        path = self.settings.home.parent / "scheme.yaml"
        scheme = {"annotation_type": "trajectory_edit", "name": "fix", "description": "Fix it", **options}
        path.write_text(json.dumps({"annotation_schemes": [scheme]}))
        self.configure(editor_scheme=path)

    def log(self, trace_id, *events):
        """Each event is its type, its content and, optionally, a dict of other fields."""
        rows = [{"trace_id": trace_id, "event_type": e[0], "content": e[1], **dict(*e[2:])} for e in events]
        log_events(self.store, self.settings, rows)

    def load(self, *records, format=None):
        return import_records(self.store, self.settings, format or recognise(records[0]), list(enumerate(records, 1)))

    def correct(self, trace_id, *edits, annotator="a1"):
        edits = [{"step_index": index, "field": field, "edited_text": text} for index, field, text in edits]
        return self.load({"trace_id": trace_id, "annotator": annotator, "edits": edits})

    def weather(self, trace_id="w", task="Weather in Oslo?"):
        self.log(
            trace_id,
            ("system", "Be brief."),
            ("user_input", task),
            ("tool_call", '{"city": "Olso"}', {"tool_name": "find"}),
            ("tool_result", "Error: no such city"),
            ("llm_response", "I cannot tell."),
        )

    def stages(self):
        makers = trajectory_stages, correction_stages, dataset_stages
        return [stage for make in makers for stage in make(self.store, self.settings)]

    def run(self):
        report = Report()
        for stage in self.stages():
            report.add(run_stage(self.store, stage))
        assert "set_aside" not in report.counts, self.store.query("SELECT * FROM ledger WHERE error != ''")
        return report.counts

    @property
    def datasets(self):
        return self.settings.home / "datasets"

    def read(self, name):
        data = (self.datasets / "latest" / name).read_bytes()
        return [json.loads(line) for line in data.splitlines()] if name.endswith(".jsonl") else json.loads(data)

    def examples(self, name):
        return self.read(f"{name}_train.jsonl") + self.read(f"{name}_validation.jsonl")

    def skipped(self):
        return {reason: entry["count"] for reason, entry in self.read("manifest.json")["skipped"].items()}

    def trajectory(self, trace_id):
        self.run()
        [row] = self.store.query("SELECT * FROM trajectories WHERE id = {id:String}", id=trace_id)
        return row | {"steps": json.loads(row["steps"])}

    def edited_texts(self):
        self.run()
        rows = self.store.query("SELECT annotator, edits FROM corrected_trajectories")
        return {row["annotator"]: [edit["edited_text"] for edit in json.loads(row["edits"])] for row in rows}
