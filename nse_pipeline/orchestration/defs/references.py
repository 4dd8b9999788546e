"""Carries small JSON values from step to step in the run's event log, so no disk is shared."""

from typing import Any

import dagster as dg

_KEY = "reference"


class References(dg.IOManager):
    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        if obj is not None:
            context.add_output_metadata({_KEY: dg.MetadataValue.json(obj)})

    def load_input(self, context: dg.InputContext) -> Any:
        """None if neither this run nor one that it repeats has made the value."""
        step, instance = context.step_context, context.instance
        source = step.step.step_input_named(context.name).source
        makers = source.step_key_dependencies
        run: dg.DagsterRun | None = step.dagster_run
        while run:
            for entry in reversed(
                instance.all_logs(run.run_id, dg.DagsterEventType.HANDLED_OUTPUT)
            ):
                if entry.step_key in makers:
                    handled: Any = entry.get_dagster_event().event_specific_data
                    return handled.metadata[_KEY].value
            run = instance.get_run_by_id(run.parent_run_id) if run.parent_run_id else None
        return None
